# Optional parts: each that a build leaves out is named here, and listed when configuring ends.
function(offpath_left_out part reason)
  set_property(GLOBAL APPEND PROPERTY offpath_left_out "${part}: ${reason}")
endfunction()

function(offpath_list_left_out)
  get_property(parts GLOBAL PROPERTY offpath_left_out)
  list(TRANSFORM parts APPEND "\n" OUTPUT_VARIABLE lines)
  file(WRITE ${PROJECT_BINARY_DIR}/left-out.txt "" ${lines})
  if(parts)
    list(JOIN parts "\n     " parts)
    message(STATUS "This build of Offpath leaves out\n     ${parts}")
  endif()
endfunction()
