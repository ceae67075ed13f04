# Optional parts: each that a build leaves out is named here, and listed when configuring ends.
function(offpath_left_out part reason)
  set_property(GLOBAL APPEND PROPERTY offpath_left_out "${part}: ${reason}")
endfunction()

function(offpath_list_left_out)
  get_property(parts GLOBAL PROPERTY offpath_left_out)
  if(parts)
    list(JOIN parts "\n     " parts)
    message(STATUS "This build of Offpath leaves out\n     ${parts}")
  endif()
endfunction()
