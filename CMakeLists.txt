cmake_minimum_required(VERSION 3.22)
project(tilewise VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Fast neural network inference on CPUs and GPUs")

option(TILEWISE_BUILD_CLI "Build the tilewise command" ${PROJECT_IS_TOP_LEVEL})
option(TILEWISE_BUILD_PYTHON "Build the Python module" OFF)
option(TILEWISE_BUILD_TESTS "Build the C++ tests and the examples" OFF)
option(TILEWISE_BUILD_BENCHMARKS "Build the C++ benchmarks" OFF)
option(TILEWISE_BUILD_FUZZERS "Build the fuzzers, which need Clang" OFF)
# The files then share the templates that they instantiate, which makes a whole build much quicker.
# So a name in an unnamed namespace must be unique in its folder.
option(TILEWISE_UNITY_BUILD "Compile the files of each folder together" ON)
option(TILEWISE_WERROR "Treat warnings as errors" OFF)
# Unrolled loops take minutes to compile with every check of a sanitizer, so its preset drops some.
set(TILEWISE_KERNEL_OPTIONS "" CACHE STRING "A list of compiler options for the microkernels alone")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")  # the kernels gain nothing from -O3
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(MSVC)
  message(FATAL_ERROR "On Windows, build Tilewise with MinGW-w64. Programs from any compiler can use "
                      "the C API of its DLL.")
endif()
# Only what the public headers declare is exported, unless the tests need the rest.
if(NOT WIN32 AND NOT (BUILD_SHARED_LIBS AND TILEWISE_BUILD_TESTS))
  set(CMAKE_CXX_VISIBILITY_PRESET hidden)
  set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/compile_options.cmake)

add_subdirectory(src)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()
if(TILEWISE_BUILD_CLI)
  add_subdirectory(cli)
endif()
if(TILEWISE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TILEWISE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TILEWISE_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
if(TILEWISE_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
