# Builds for glibc 2.28 with conda-forge's GCC, for the processor that TILEWISE_WHEEL_MACHINE names.
# The C++ library is linked statically. The unwinder is not, since a process must have only one.
include(${CMAKE_CURRENT_LIST_DIR}/local_sources.cmake)
set(machine $ENV{TILEWISE_WHEEL_MACHINE})
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${machine})
set(CMAKE_C_COMPILER ${tools}/gcc-${machine}/bin/${machine}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${tools}/gcc-${machine}/bin/${machine}-conda-linux-gnu-g++)
set(CMAKE_EXE_LINKER_FLAGS_INIT -static-libstdc++)
set(CMAKE_MODULE_LINKER_FLAGS_INIT -static-libstdc++)
set(CMAKE_FIND_ROOT_PATH ${tools}/codecs-${machine})
