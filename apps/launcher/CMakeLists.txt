add_library(launcher STATIC gpu.c launcher.c $<$<BOOL:${has_opencl}>:opencl.c>)
target_include_directories(launcher PUBLIC . ${PROJECT_SOURCE_DIR}/include)
# Its users link the library, or its objects.
target_link_libraries(launcher PUBLIC MPI::MPI_C PRIVATE offpath-opencl-headers ${CMAKE_DL_LIBS})
