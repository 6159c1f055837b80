set(TILEWISE_TEST_FOLDERS graph ops runtime linux opencl CACHE STRING
    "The folders of C++ tests to build. The last two need Linux")
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  list(REMOVE_ITEM TILEWISE_TEST_FOLDERS linux opencl)
endif()

if(NOT FETCHCONTENT_SOURCE_DIR_GTEST)
  find_package(GTest CONFIG QUIET)
endif()
if(NOT GTest_FOUND)
  set(BUILD_SHARED_LIBS OFF)
  set(INSTALL_GTEST OFF CACHE INTERNAL "")
  FetchContent_Declare(GTest GIT_REPOSITORY https://github.com/google/googletest GIT_TAG v1.15.2)
  FetchContent_MakeAvailable(GTest)
  foreach(target gtest gtest_main gmock gmock_main)
    target_compile_options(${target} PRIVATE -O0 -w)
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endforeach()
endif()
include(GoogleTest)

add_library(plain_tiles OBJECT simd/plain_tiles.cpp)
target_include_directories(plain_tiles PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  tilewise_kernel_options(plain_tiles HWY_NEON -march=armv8-a+crypto)
else()
  tilewise_kernel_options(plain_tiles HWY_SSE4 -march=x86-64-v2)
endif()

list(TRANSFORM TILEWISE_TEST_FOLDERS APPEND /*.cpp OUTPUT_VARIABLE patterns)
file(GLOB sources CONFIGURE_DEPENDS harness/*.cpp ${patterns})
add_executable(tilewise_tests ${sources} $<TARGET_OBJECTS:plain_tiles>)
tilewise_compile_options(tilewise_tests)
# The tests spend their time in the library, and optimising them would double the build's.
target_compile_options(tilewise_tests PRIVATE -O0)
target_compile_definitions(tilewise_tests PRIVATE
                           "TILEWISE_TESTS_OPENCL=$<IN_LIST:opencl,${TILEWISE_TEST_FOLDERS}>")
target_include_directories(tilewise_tests PRIVATE ${PROJECT_SOURCE_DIR}/src
                           ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tilewise_tests PRIVATE tilewise::tilewise fmt_inline opencl_headers protozero
                      GTest::gmock_main)
target_precompile_headers(tilewise_tests PRIVATE <gmock/gmock.h> <random> <filesystem> <fmt/format.h>)
# Compiled a few together, the files share the matchers that they instantiate.
set_target_properties(tilewise_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
gtest_discover_tests(tilewise_tests DISCOVERY_MODE PRE_TEST)

# Apart from the others, since on Windows it includes a header with macros such as `near`.
set_source_files_properties(harness/guarded.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(MINGW)
  # It visits an Operator: see compile_options.cmake.
  set_source_files_properties(harness/differential.cpp PROPERTIES COMPILE_OPTIONS -O1
                              SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
endif()

# Oclgrind stands in for the OpenCL loader, and is told of every access that a kernel makes.
if(opencl IN_LIST TILEWISE_TEST_FOLDERS)
  add_test(NAME OpenclKernels.HaveNoRaceAndStayInBounds
           COMMAND ${CMAKE_COMMAND} -DTESTS=$<TARGET_FILE:tilewise_tests>
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/opencl/run_oclgrind.cmake)
endif()

get_target_property(kernel_objects tilewise KERNEL_OBJECTS)
add_test(NAME Kernels.ShareNoSymbolsBetweenInstructionSets
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=${kernel_objects}"
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/check_kernel_symbols.cmake)

add_subdirectory(${PROJECT_SOURCE_DIR}/examples examples)
