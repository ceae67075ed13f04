# Programs whose efficiency is known, and doubles to run them with. Those in other languages and for
# other compilers are built by the tests, which can then say what they skip.
add_compile_options(-g)

add_executable(planted-calls calls.c)
target_link_libraries(planted-calls PRIVATE MPI::MPI_C Threads::Threads)

add_executable(planted-regions regions.c)
target_link_libraries(planted-regions PRIVATE offpath)

find_package(OpenMP REQUIRED COMPONENTS C)
add_executable(planted-threads threads.c)
target_link_libraries(planted-threads PRIVATE MPI::MPI_C OpenMP::OpenMP_C)

foreach(name virtual_time other_tool)
  add_library(${name} SHARED ${name}.c)
  target_link_libraries(${name} PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
  # They are preloaded into the launcher too.
  target_compile_options(${name} PRIVATE -fno-sanitize=all)
  target_link_options(${name} PRIVATE -fno-sanitize=all)
endforeach()
