# A toolchain with a root of its own must not search /usr/include. So this lays out the headers of
# Debian's packages, which serve any target, as the repositories that CMake would otherwise fetch.
function(tilewise_local_source name headers folder)
  set(root ${CMAKE_BINARY_DIR}/local-sources/${name})
  file(MAKE_DIRECTORY ${root}/${folder})
  file(CREATE_LINK /usr/include/${headers} ${root}/${folder}/${headers} SYMBOLIC)
  set(FETCHCONTENT_SOURCE_DIR_${name} ${root} CACHE PATH "")
endfunction()

tilewise_local_source(CLI11 CLI include)
tilewise_local_source(FMT_HEADERS fmt include)
tilewise_local_source(HIGHWAY hwy .)
tilewise_local_source(JSON nlohmann include)
tilewise_local_source(OPENCL_HEADERS CL .)
tilewise_local_source(PROTOZERO protozero include)
set(FETCHCONTENT_SOURCE_DIR_GTEST /usr/src/googletest CACHE PATH "")

# ./dev unpacks compilers and the target's libjpeg and libpng here.
get_filename_component(tools ${CMAKE_CURRENT_LIST_DIR}/../../build/tools ABSOLUTE)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
