cmake_minimum_required(VERSION 3.20)
project(offpath VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Efficiency reports, pre-matched messages, halos, sweeps and checkpoints on stock MPI")

set(top_level OFF)
if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(top_level ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
endif()

option(OFFPATH_BUILD_EXAMPLES "Build the examples" ${top_level})
option(OFFPATH_BUILD_BENCHMARKS "Build the benchmarks (needs OpenMP)" OFF)
option(OFFPATH_BUILD_TESTS "Build the tests (needs cmocka, and Python with NumPy)" OFF)
option(OFFPATH_WITH_PMEM2 "Use libpmem2 for persistent memory, if it is there" ON)
option(OFFPATH_WERROR "Treat warnings as errors" OFF)
set(OFFPATH_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)


add_compile_definitions(_GNU_SOURCE)
# Fused multiply-adds would make results depend on the compiler and the instruction set.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wvla
                    -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wundef
                    $<$<BOOL:${OFFPATH_WERROR}>:-Werror>)
if(OFFPATH_SANITIZE)
  add_compile_options(-fsanitize=${OFFPATH_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${OFFPATH_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/devices.cmake)
include(cmake/mpi.cmake)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2)
pkg_check_modules(png REQUIRED IMPORTED_TARGET libpng>=1.6.21)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson>=2.11)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(elf REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(ffi REQUIRED IMPORTED_TARGET libffi)
pkg_check_modules(xxhash REQUIRED libxxhash>=0.8)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(microhttpd IMPORTED_TARGET libmicrohttpd>=0.9.71)
if(OFFPATH_WITH_PMEM2)
  pkg_check_modules(pmem2 IMPORTED_TARGET libpmem2)
endif()

# libfabric is loaded at run time.
find_path(OFFPATH_FABRIC_HEADERS rdma/fi_trigger.h HINTS ENV LIBFABRIC_ROOT PATH_SUFFIXES include
          DOC "The directory with rdma/fabric.h; without it there is no fabric transport")
if(OFFPATH_FABRIC_HEADERS)
  include_directories(SYSTEM ${OFFPATH_FABRIC_HEADERS})
  add_compile_definitions(OFFP_HAVE_FABRIC)
else()
  message(STATUS "libfabric's headers are missing, so this build has no fabric transport")
endif()

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
# The build tree has the installed one's shape, so that the command finds the interception library.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
get_filename_component(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/${bin_to_lib} ABSOLUTE)
set(CMAKE_INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Otherwise CMake pads the path with empty entries, which the loader takes for the working directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

add_subdirectory(src)
add_subdirectory(apps/launcher)
add_subdirectory(apps/heat)
include(cmake/offloaded.cmake)
add_subdirectory(apps/weather)
if(OFFPATH_BUILD_EXAMPLES OR OFFPATH_BUILD_TESTS)
  add_subdirectory(examples)
endif()
if(OFFPATH_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(OFFPATH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/install.cmake)
