find_package(OpenMP REQUIRED COMPONENTS C)

# The baselines get every instruction of this machine.
add_compile_options(-O3 -march=native -ffp-contract=fast)

foreach(name pingpong halo)
  add_executable(bench-${name} ${name}.c measure.c)
  target_link_libraries(bench-${name} PRIVATE offpath)
endforeach()

add_executable(bench-heat-plain heat_plain.c)
target_link_libraries(bench-heat-plain PRIVATE OpenMP::OpenMP_C)
