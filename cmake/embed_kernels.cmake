# Writes OUTPUT, a C++ file with the text of each .cl file under FOLDER, its includes spelled out.
cmake_policy(SET CMP0057 NEW)
set(entries "")
file(GLOB_RECURSE kernels ${FOLDER}/*.cl)
foreach(kernel IN LISTS kernels)
  file(READ ${kernel} text)
  set(included "")
  while(text MATCHES "#include \"([a-z_/]+\\.[a-z]+)\"")
    # A header goes where it is first included, and nowhere else.
    set(header "")
    if(NOT CMAKE_MATCH_1 IN_LIST included)
      file(READ ${FOLDER}/${CMAKE_MATCH_1} header)
      list(APPEND included ${CMAKE_MATCH_1})
    endif()
    string(FIND "${text}" "${CMAKE_MATCH_0}" start)
    string(LENGTH "${CMAKE_MATCH_0}" length)
    math(EXPR end "${start} + ${length}")
    string(SUBSTRING "${text}" 0 ${start} before)
    string(SUBSTRING "${text}" ${end} -1 after)
    set(text "${before}${header}${after}")
  endwhile()
  get_filename_component(name ${kernel} NAME_WE)
  string(APPEND entries "  if (name == \"${name}\") return R\"source(${text})source\";\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"opencl/driver/kernel_sources.h\"

std::string_view tilewise::opencl::kernel_source(std::string_view name) {
${entries}  return {};
}
")
