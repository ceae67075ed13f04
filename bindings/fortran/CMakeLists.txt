# A project that fetches Offpath wants the module only if it has Fortran itself.
set(wanted OFF)
if(top_level OR CMAKE_Fortran_COMPILER_LOADED)
  set(wanted ON)
endif()
option(OFFPATH_WITH_FORTRAN "Build the Fortran module, given a compiler for it" ${wanted})
include(toolchain.cmake)
if(fortran_obstacle)
  offpath_left_out("the Fortran module" "${fortran_obstacle}")
  return()
endif()

if(CMAKE_Fortran_COMPILER_ID STREQUAL GNU)
  # gfortran 12 takes the length of a bind(C) procedure's string for uninitialized.
  set(fortran_options -std=f2018 -Wall -Wextra -Wno-uninitialized
                      $<$<BOOL:${OFFPATH_WERROR}>:-Werror>)
  add_compile_options("$<$<COMPILE_LANGUAGE:Fortran>:${fortran_options}>")
endif()

# A .mod file is for one compiler and one MPI, so it is installed beside the libraries.
set(built_modules ${CMAKE_CURRENT_BINARY_DIR}/modules)
set(module_directory ${CMAKE_INSTALL_LIBDIR}/offpath/fortran)
file(MAKE_DIRECTORY ${built_modules})

# A target apart, because MPI::MPI_Fortran would give its options to the C compiler too.
add_library(offpath-fortran-shim OBJECT
  shim/arguments.c shim/ckpt.c shim/errors.c shim/grids.c shim/halos.c shim/requests.c)
target_link_libraries(offpath-fortran-shim PRIVATE offpath)
# The header's neighbours may be another C compiler's own headers, so it is taken alone.
configure_file(${OFFPATH_FORTRAN_BINDING_HEADER} descriptors/ISO_Fortran_binding.h COPYONLY)
target_include_directories(offpath-fortran-shim SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/descriptors)

add_library(offpath-fortran SHARED module/offpath.F90 $<TARGET_OBJECTS:offpath-fortran-shim>)
add_library(offpath::fortran ALIAS offpath-fortran)
target_include_directories(offpath-fortran PUBLIC
  $<BUILD_INTERFACE:${built_modules}> $<INSTALL_INTERFACE:${module_directory}>)
# The file, because the target would make a project in Fortran alone need MPI::MPI_C.
target_link_libraries(offpath-fortran PUBLIC MPI::MPI_Fortran PRIVATE $<TARGET_LINKER_FILE:offpath>)
add_dependencies(offpath-fortran offpath)
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(offpath-fortran PRIVATE LINKER:--version-script=${version_script})
set_target_properties(offpath-fortran PROPERTIES
  EXPORT_NAME fortran VERSION ${PROJECT_VERSION} SOVERSION 0 INSTALL_RPATH "$ORIGIN"
  LINK_DEPENDS ${version_script} Fortran_FORMAT FREE Fortran_MODULE_DIRECTORY ${built_modules})

if(OFFPATH_BUILD_EXAMPLES OR OFFPATH_BUILD_TESTS)
  add_executable(example-heat-fortran ${PROJECT_SOURCE_DIR}/examples/heat.f90)
  target_link_libraries(example-heat-fortran PRIVATE offpath-fortran)
endif()

# An export of its own, which find_package reads only in a project that has Fortran.
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/offpath)
install(TARGETS offpath-fortran EXPORT offpath-fortran)
install(EXPORT offpath-fortran NAMESPACE offpath:: FILE offpathFortranTargets.cmake
        DESTINATION ${package_directory})
configure_file(offpathFortran.cmake.in offpathFortran.cmake @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/offpathFortran.cmake DESTINATION ${package_directory})

# gfortran's offpath.mod is whole; other compilers also read those of the modules behind it.
if(CMAKE_Fortran_COMPILER_ID STREQUAL GNU)
  install(FILES ${built_modules}/offpath.mod DESTINATION ${module_directory})
else()
  install(DIRECTORY ${built_modules}/ DESTINATION ${module_directory})
endif()

set(pc_mpi_fflags ${MPI_Fortran_INCLUDE_DIRS} ${MPI_Fortran_MODULE_DIR})
list(REMOVE_DUPLICATES pc_mpi_fflags)
list(TRANSFORM pc_mpi_fflags PREPEND -I)
list(FILTER MPI_Fortran_COMPILE_OPTIONS INCLUDE REGEX "^-fallow-") # MPICH's `use mpi` needs these
list(APPEND pc_mpi_fflags ${MPI_Fortran_COMPILE_OPTIONS})
list(JOIN pc_mpi_fflags " " pc_mpi_fflags)
list(JOIN MPI_Fortran_LIBRARIES " " pc_mpi_libs)
configure_file(offpath-fortran.pc.in offpath-fortran.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/offpath-fortran.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
