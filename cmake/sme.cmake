# Adds the SME2 products to the library, if there is a compiler for their one file in streaming mode.
# That file needs no runtime library, so its compiler need not be that of the rest.
include(CheckCXXSourceCompiles)

set(TILEWISE_SME_COMPILER "" CACHE FILEPATH
    "A g++ for 64-bit Arm with SME2, if the main compiler lacks that")

function(tilewise_add_sme_kernels)
  # The code that enters streaming mode keeps to Linux's calling convention, and is tested only there.
  if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
    return()
  endif()
  set(source ${PROJECT_SOURCE_DIR}/src/cpu/simd/sme/streaming.cpp)
  set(architecture -march=armv9-a+sme2)
  # This pass of GCC makes loads into strided registers, such as {z23, z31}. GCC 15 may then use the
  # second of those as if it still held its old value.
  set(no_strided_loads -mearly-ra=none)
  if(TILEWISE_SME_COMPILER)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/sme_streaming.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} ${PROJECT_SOURCE_DIR}/src/cpu/simd/sme/streaming.h
                       COMMAND ${TILEWISE_SME_COMPILER} -std=c++20 -O2 -fPIC -fvisibility=hidden
                               -fno-exceptions ${architecture} ${no_strided_loads}
                               -I${PROJECT_SOURCE_DIR}/src -c ${source} -o ${object})
    target_sources(tilewise PRIVATE ${object})
  else()
    # The probe is the file itself, so a compiler that has only part of SME2 still builds the rest.
    set(CMAKE_CXX_STANDARD 20)
    set(CMAKE_REQUIRED_FLAGS ${architecture})
    set(CMAKE_REQUIRED_INCLUDES ${PROJECT_SOURCE_DIR}/src)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    check_cxx_source_compiles("#include \"${source}\"" TILEWISE_COMPILER_HAS_SME2)
    if(NOT TILEWISE_COMPILER_HAS_SME2)
      return()
    endif()
    tilewise_add_kernel_objects(tilewise_sme_streaming ${source} HWY_NEON ${architecture}
                                $<$<CXX_COMPILER_ID:GNU>:${no_strided_loads}>)
  endif()
  tilewise_add_kernel_objects(tilewise_sme cpu/simd/sme/table.cpp HWY_NEON ${ARGN})
  set_source_files_properties(cpu/gemm/kernel_list.cpp PROPERTIES COMPILE_DEFINITIONS TILEWISE_HAS_SME)
endfunction()
