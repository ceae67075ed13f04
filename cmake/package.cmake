# The Debian package, which `./dev deb` makes. Each MPI has its own, and they exclude each other.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME offpath-${mpi_family})
set(CPACK_PACKAGE_CONTACT "The Offpath maintainers" CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION
"Offpath shows where an MPI program's time goes, and takes communication,
checkpoints and I/O off its critical path. This package has the offpath
command, the libraries and headers, and the Fortran and Python bindings.")
set(CPACK_PACKAGING_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
    GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_PROVIDES offpath)
set(CPACK_DEBIAN_PACKAGE_CONFLICTS offpath)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # which also has ldconfig run
if(mpi_family STREQUAL openmpi)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "openmpi-bin, libopenmpi-dev")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc, gfortran, pkgconf, python3-mpi4py, python3-numpy")
else()
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "mpich, libmpich-dev")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc, gfortran, pkgconf, python3-numpy")
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "clang-19, clang-tools-19, lld-19, libomp-19-dev, libfabric1, ocl-icd-libopencl1")

set(CPACK_SOURCE_GENERATOR "")
include(CPack)
