# Writes OUTPUT, a C++ file with the text of each of FILES, whose paths start from FOLDER.
set(entries "")
foreach(path IN LISTS FILES)
  file(READ ${FOLDER}/${path} text)
  set(name ${path})
  if(path MATCHES "([^/]+)\\.cl$")
    set(name ${CMAKE_MATCH_1})
  endif()
  string(APPEND entries "  if (name == \"${name}\") return R\"source(${text})source\";\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"opencl/driver/kernel_sources.h\"

std::string_view tilewise::opencl::embedded_text(std::string_view name) {
${entries}  return {};
}
")
