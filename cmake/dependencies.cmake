# A dependency that is not installed is fetched, at a pinned release. With
# -DFETCHCONTENT_SOURCE_DIR_<NAME>=FOLDER it comes from that copy of its repository instead.
include(FetchContent)

# Makes TARGET for a library of which only the headers are used. FOLDER is their place within the
# repository.
function(tilewise_require_headers target header repository tag folder)
  string(TOUPPER ${target} name)
  if(NOT FETCHCONTENT_SOURCE_DIR_${name})
    find_path(${name}_INCLUDE_DIR ${header})
    set(include_dir ${${name}_INCLUDE_DIR})
    if(NOT include_dir)
      message(STATUS "${header} is not installed: fetching ${tag} from ${repository}")
    endif()
  endif()
  if(FETCHCONTENT_SOURCE_DIR_${name} OR NOT include_dir)
    FetchContent_Declare(${target} GIT_REPOSITORY ${repository} GIT_TAG ${tag}
                         SOURCE_SUBDIR nothing-to-build)
    FetchContent_MakeAvailable(${target})
    set(include_dir ${${target}_SOURCE_DIR}/${folder})
  endif()
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${include_dir})
endfunction()

find_package(Threads REQUIRED)

tilewise_require_headers(fmt_headers fmt/format.h https://github.com/fmtlib/fmt 11.1.4 include)
# For the programs. The library has one private copy of fmt's code, in core/format.cpp.
add_library(fmt_inline INTERFACE IMPORTED)
target_link_libraries(fmt_inline INTERFACE fmt_headers)
target_compile_definitions(fmt_inline INTERFACE FMT_HEADER_ONLY)

# Releases before 1.0, which are too old, lack this header.
tilewise_require_headers(highway hwy/per_target.h https://github.com/google/highway 1.2.0 .)
tilewise_require_headers(protozero protozero/pbf_reader.hpp https://github.com/mapbox/protozero
                         v1.7.1 include)
# Nothing links to OpenCL: its loader is opened at run time.
tilewise_require_headers(opencl_headers CL/cl.h https://github.com/KhronosGroup/OpenCL-Headers
                         v2024.10.24 .)
