# Cross-compiles for macOS on Arm with Zig's Clang, which brings that system's C and C++ libraries.
include(${CMAKE_CURRENT_LIST_DIR}/local_sources.cmake)
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_C_COMPILER ${CMAKE_CURRENT_LIST_DIR}/zig-macos.sh cc)
set(CMAKE_CXX_COMPILER ${CMAKE_CURRENT_LIST_DIR}/zig-macos.sh c++)
set(CMAKE_AR llvm-ar CACHE STRING "")
set(CMAKE_RANLIB llvm-ranlib CACHE STRING "")
set(CMAKE_INSTALL_NAME_TOOL llvm-install-name-tool CACHE STRING "")
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)  # Zig takes none
set(CMAKE_FIND_ROOT_PATH ${tools}/codecs-osx-arm64)
