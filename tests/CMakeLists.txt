tilewise_require(GTest https://github.com/google/googletest v1.15.2 INSTALL_GTEST=OFF)
include(GoogleTest)

add_library(plain_tiles OBJECT simd/plain_tiles.cpp)
target_include_directories(plain_tiles PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  tilewise_kernel_options(plain_tiles HWY_NEON -march=armv8-a+crypto)
else()
  tilewise_kernel_options(plain_tiles HWY_SSE4 -march=x86-64-v2)
endif()

file(GLOB sources CONFIGURE_DEPENDS graph/*.cpp harness/*.cpp opencl/*.cpp ops/*.cpp runtime/*.cpp)
add_executable(tilewise_tests ${sources} $<TARGET_OBJECTS:plain_tiles>)
tilewise_compile_options(tilewise_tests)
# The tests spend their time in the library, and optimising them would double the build's.
target_compile_options(tilewise_tests PRIVATE -O0)
target_include_directories(tilewise_tests PRIVATE ${PROJECT_SOURCE_DIR}/src
                           ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tilewise_tests PRIVATE tilewise::tilewise fmt::fmt opencl_headers protozero
                      GTest::gmock_main)
target_precompile_headers(tilewise_tests PRIVATE <gmock/gmock.h> <random> <filesystem> <fmt/format.h>)
# Compiled a few together, the files share the matchers that they instantiate.
set_target_properties(tilewise_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
gtest_discover_tests(tilewise_tests DISCOVERY_MODE PRE_TEST)

# Oclgrind stands in for the OpenCL loader, and is told of every access that a kernel makes.
if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME OpenclKernels.HaveNoRaceAndStayInBounds
           COMMAND ${CMAKE_COMMAND} -DTESTS=$<TARGET_FILE:tilewise_tests>
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/opencl/run_oclgrind.cmake)
endif()

get_target_property(kernel_objects tilewise KERNEL_OBJECTS)
add_test(NAME Kernels.ShareNoSymbolsBetweenInstructionSets
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=${kernel_objects}"
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/check_kernel_symbols.cmake)

add_subdirectory(${PROJECT_SOURCE_DIR}/examples examples)
