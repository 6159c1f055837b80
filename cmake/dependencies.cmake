# tilewise_require(PACKAGE REPOSITORY TAG [OPTION=VALUE...]) finds an installed package, or else
# fetches the pinned release and configures it with those options.
include(FetchContent)

macro(tilewise_require package repository tag)
  find_package(${package} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    tilewise_fetch(${package} ${repository} ${tag} ${ARGN})
  endif()
endmacro()

function(tilewise_fetch package repository tag)
  message(STATUS "${package} is not installed: fetching ${tag} from ${repository}")
  set(BUILD_SHARED_LIBS OFF)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  foreach(setting IN LISTS ARGN)
    string(REGEX MATCH "^([^=]+)=(.*)$" _ "${setting}")
    set(${CMAKE_MATCH_1} "${CMAKE_MATCH_2}" CACHE INTERNAL "")
  endforeach()
  FetchContent_Declare(${package} GIT_REPOSITORY ${repository} GIT_TAG ${tag})
  FetchContent_MakeAvailable(${package})
endfunction()

# tilewise_require_headers(TARGET HEADER REPOSITORY TAG FOLDER) does the same for a library of which
# only the headers are used. FOLDER is its include folder within the repository.
function(tilewise_require_headers target header repository tag folder)
  string(TOUPPER "${target}_INCLUDE_DIR" variable)
  find_path(${variable} ${header})
  set(include_dir ${${variable}})
  if(NOT include_dir)
    message(STATUS "${header} is not installed: fetching ${tag} from ${repository}")
    FetchContent_Declare(${target} GIT_REPOSITORY ${repository} GIT_TAG ${tag}
                         SOURCE_SUBDIR nothing-to-build)
    FetchContent_MakeAvailable(${target})
    set(include_dir ${${target}_SOURCE_DIR}/${folder})
  endif()
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${include_dir})
endfunction()

find_package(Threads REQUIRED)
tilewise_require(fmt https://github.com/fmtlib/fmt 11.1.4)

# Releases before 1.0, which are too old, lack this header.
tilewise_require_headers(highway hwy/per_target.h https://github.com/google/highway 1.2.0 .)
tilewise_require_headers(protozero protozero/pbf_reader.hpp https://github.com/mapbox/protozero
                         v1.7.1 include)
# Nothing links to OpenCL: its loader is opened at run time.
tilewise_require_headers(opencl_headers CL/cl.h https://github.com/KhronosGroup/OpenCL-Headers
                         v2024.10.24 .)
