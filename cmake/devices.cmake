# Drivers are loaded at run time. Only OpenCL's headers are needed to build, and only for its device.
find_path(OFFPATH_OPENCL_HEADERS CL/cl_layer.h HINTS ENV OPENCL_ROOT PATH_SUFFIXES include
          DOC "The directory with CL/cl.h and CL/cl_layer.h; without it there is no opencl device")
add_library(offpath-opencl-headers INTERFACE)
if(OFFPATH_OPENCL_HEADERS)
  target_include_directories(offpath-opencl-headers SYSTEM INTERFACE ${OFFPATH_OPENCL_HEADERS})
  target_compile_definitions(offpath-opencl-headers INTERFACE OFFP_HAVE_OPENCL)
else()
  offpath_left_out("the opencl device" "OpenCL's headers are missing")
endif()

# Sets `result` to a C file that defines the string `name` as the text of the files that follow.
function(offpath_embed result name)
  set(bytes "")
  foreach(path ${ARGN})
    get_filename_component(path ${path} ABSOLUTE)
    file(READ ${path} digits HEX)
    string(REGEX REPLACE "(..)" "0x\\1," listed ${digits})
    string(APPEND bytes "${listed}\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endforeach()
  file(CONFIGURE OUTPUT ${name}.c CONTENT "const char ${name}[] = {\n${bytes}0};\n")
  set(${result} ${CMAKE_CURRENT_BINARY_DIR}/${name}.c PARENT_SCOPE)
endfunction()
