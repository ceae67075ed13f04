# The examples are not installed, so their kernels may use every instruction of this machine.
include(CheckCCompilerFlag)
check_c_compiler_flag(-march=native OFFPATH_HAS_MARCH_NATIVE)

foreach(name stencil27 life)
  add_executable(example-${name} ${name}.c compare.c)
  target_compile_options(example-${name} PRIVATE $<$<BOOL:${OFFPATH_HAS_MARCH_NATIVE}>:-march=native>)
  target_link_libraries(example-${name} PRIVATE offpath)
endforeach()

add_executable(example-parameter-sweep parameter_sweep.c)
target_link_libraries(example-parameter-sweep PRIVATE offpath)

pkg_check_modules(fftw IMPORTED_TARGET fftw3)
if(fftw_FOUND)
  add_executable(example-fft fft.c)
  target_link_libraries(example-fft PRIVATE offpath PkgConfig::fftw m)
endif()

add_executable(example-heat heat.c)
add_executable(example-tutorial-halos tutorial/halos.c)
add_executable(example-tutorial-plain tutorial/plain.c)
target_link_libraries(example-heat PRIVATE offpath)
target_link_libraries(example-tutorial-halos PRIVATE offpath)
target_link_libraries(example-tutorial-plain PRIVATE MPI::MPI_C)
