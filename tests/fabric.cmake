# The suite again on the fabric transport, over libfabric's sockets provider.
if(NOT OFFPATH_FABRIC_HEADERS)
  message(STATUS "skipped: the tests of the fabric transport, for want of libfabric's headers")
  return()
endif()

# Runs test-<name> with the settings that follow.
function(offpath_fabric_test name ranks label)
  list(APPEND test_environment TEST_TRANSPORT=fabric FI_PROVIDER=sockets ${ARGN})
  offpath_test(${name}-${ranks}-fabric ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
               $<TARGET_FILE:test-${name}>)
  set_tests_properties(${name}-${ranks}-fabric PROPERTIES LABELS "fabric;${label}")
endfunction()

offpath_mpi_test(fabric LIBRARY offpath-objects)
set(fabric_tests test-fabric)
set(fabric_scripts hosts)
offpath_fabric_test(fabric 2 short)
offpath_fabric_test(match 3 short)
offpath_fabric_test(transfer 2 long)
offpath_fabric_test(misuse 2 short)
offpath_fabric_test(datatypes 2 long)
offpath_fabric_test(allreduce 3 long)
offpath_fabric_test(collectives 2 short)
offpath_fabric_test(collectives 5 long)
offpath_fabric_test(halo 2 short)
offpath_fabric_test(halo 4 long ${on_cuda})
offpath_fabric_test(index_halo 3 long)
offpath_fabric_test(sweep 2 long)
