file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER sources EXCLUDE REGEX "^cpu/simd/")  # These are compiled for each instruction set, below.
list(FILTER sources EXCLUDE REGEX "^os/(console|system)/")
if(WIN32)
  set(system os/system/windows.cpp)
elseif(APPLE)
  set(system os/system/posix.cpp os/system/macos.cpp)
else()
  set(system os/system/posix.cpp os/system/linux.cpp)
endif()

foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
# These set up headers that the other files do not see.
set_source_files_properties(core/format.cpp ${system} PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            SKIP_UNITY_BUILD_INCLUSION ON)

# The importer's operators and OpenCL's host code are long, and only describe work for other code to
# do. So they are optimised for size.
set(cold_folders "^(onnx/(operators|reader)|opencl/[a-z]+)/")
set(cold_sources ${sources})
list(FILTER cold_sources INCLUDE REGEX ${cold_folders})
list(FILTER cold_sources EXCLUDE REGEX "^opencl/driver/")
list(REMOVE_ITEM sources ${cold_sources})
add_library(tilewise_cold OBJECT ${cold_sources})
target_compile_options(tilewise_cold PRIVATE $<$<CONFIG:Release>:-Os>)

add_library(tilewise ${sources} ${system} $<TARGET_OBJECTS:tilewise_cold>)
add_library(tilewise::tilewise ALIAS tilewise)
foreach(target tilewise tilewise_cold)
  tilewise_compile_options(${target})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS}
                        "$<BUILD_INTERFACE:fmt_headers;protozero;opencl_headers>")
  target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <deque> <filesystem> <functional>
                            <map> <memory> <mutex> <optional> <set> <span> <string> <variant>
                            <vector> core/fail.h backend/backend.h)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TILEWISE_UNITY_BUILD}
                        UNITY_BUILD_MODE GROUP)
endforeach()
set_target_properties(tilewise PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      DEFINE_SYMBOL "")
if(WIN32 AND BUILD_SHARED_LIBS)
  # A DLL knows nothing of visibility.
  target_link_options(tilewise PRIVATE LINKER:--export-all-symbols
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/dll_exports.map)
endif()
target_compile_definitions(tilewise PRIVATE TILEWISE_VERSION="${PROJECT_VERSION}")

# The OpenCL kernels are compiled at run time, from text that is embedded here.
file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} opencl/*.cl
     opencl/*.clh opencl/*parameters.h)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake)
add_custom_command(OUTPUT embedded_text.cpp DEPENDS ${kernel_files} ${embed} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}
                           "-DFILES=${kernel_files}" -DOUTPUT=embedded_text.cpp -P ${embed})
target_sources(tilewise PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_text.cpp)

# Microkernels are optimised in every build type, so that no inline function is left over for the
# linker to share between instruction sets. The last arguments are the compiler's options.
function(tilewise_kernel_options target highway_targets)
  tilewise_compile_options(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include
                             ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE highway)
  target_compile_options(${target} PRIVATE -O2 -fno-exceptions ${ARGN} ${TILEWISE_KERNEL_OPTIONS})
  if(WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC spills vectors of 32 and 64 bytes as if it had aligned the stack for them, but on Windows
    # it has not. This needs binutils 2.38.
    target_compile_options(${target} PRIVATE -Wa,-muse-unaligned-vector-move)
  endif()
  target_compile_definitions(${target} PRIVATE HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES NDEBUG
                             # Or a sanitizer turns on assertions, which need Highway's library.
                             HWY_IS_DEBUG_BUILD=0
                             "TILEWISE_HIGHWAY_TARGETS=${highway_targets}")
endfunction()

# These count on the compiler to vectorise loops of unknown length, which GCC does at -O2 only if it
# is asked by name, and comparisons and roots of floats, which it leaves alone if they may trap or
# set errno. No option here changes a result.
set_source_files_properties(cpu/simd/typed/table.cpp PROPERTIES COMPILE_OPTIONS
                            "-ftree-vectorize;-fno-trapping-math;-fno-math-errno")

# Compiles a list of sources with those options, into the library.
function(tilewise_add_kernel_objects target sources highway_targets)
  add_library(${target} OBJECT ${sources})
  tilewise_kernel_options(${target} ${highway_targets} ${ARGN})
  target_sources(tilewise PRIVATE $<TARGET_OBJECTS:${target}>)
  set_property(TARGET tilewise APPEND PROPERTY KERNEL_OBJECTS $<TARGET_OBJECTS:${target}>)
endfunction()

# Compiles the microkernels for one instruction set.
# An instruction set that adds only a product of bytes names that as GEMM, and has no other kernels.
function(tilewise_add_kernels isa highway_targets)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" GEMM "")
  set(target tilewise_${isa})
  tilewise_add_kernel_objects(${target} "cpu/simd/integer/table.cpp;cpu/simd/narrow/table.cpp"
                              ${highway_targets} ${arg_UNPARSED_ARGUMENTS})
  if(arg_GEMM)
    target_compile_definitions(${target} PRIVATE TILEWISE_ONLY_GEMM)
  else()
    set(arg_GEMM gemm)
    target_sources(${target} PRIVATE cpu/simd/table.cpp cpu/simd/typed/table.cpp
                   cpu/simd/vision/table.cpp)
  endif()
  target_compile_definitions(${target} PRIVATE TILEWISE_TABLE=${isa}_kernels
                             TILEWISE_TYPED_TABLE=${isa}_typed_kernels
                             TILEWISE_VISION_TABLE=${isa}_vision_kernels
                             TILEWISE_INTEGER_TABLE=${isa}_integer_kernels
                             TILEWISE_NARROW_TABLE=${isa}_narrow_kernels
                             TILEWISE_GEMM=${isa}_gemm TILEWISE_DOT_GEMM=${isa}_dot_gemm
                             TILEWISE_INTEGER_PRODUCT=${isa}_integer_gemm
                             TILEWISE_INTEGER_GEMM="${arg_GEMM}")
endfunction()

# Compiles a further product of bytes for AVX2, with one more option.
function(tilewise_add_avx2_byte_product product name option)
  tilewise_add_kernel_objects(tilewise_${product} cpu/simd/integer/table.cpp HWY_AVX2
                              -march=x86-64-v3 ${option})
  target_compile_definitions(tilewise_${product} PRIVATE TILEWISE_ONLY_GEMM
                             TILEWISE_INTEGER_PRODUCT=${product}_integer_gemm
                             TILEWISE_INTEGER_GEMM="${name}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Highway needs +crypto to compile, but emits no such instruction unless asked. GCC's first
  # scheduling pass hoists loads until the GEMM spills.
  set(unscheduled $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  set(armv8_2 -march=armv8.2-a+crypto)
  include(${PROJECT_SOURCE_DIR}/cmake/sme.cmake)
  tilewise_add_sme_kernels(${armv8_2}+dotprod)
  tilewise_add_kernel_objects(tilewise_bfloat cpu/simd/bfloat/table.cpp HWY_NEON ${armv8_2}+bf16
                              ${unscheduled})
  tilewise_add_kernel_objects(tilewise_float16 cpu/simd/float16/table.cpp HWY_NEON ${armv8_2}+fp16
                              ${unscheduled})
  tilewise_add_kernels(i8mm HWY_NEON ${armv8_2}+dotprod+i8mm ${unscheduled} GEMM gemm_i8mm)
  tilewise_add_kernels(dot HWY_NEON ${armv8_2}+dotprod ${unscheduled} GEMM gemm_dot)
  tilewise_add_kernels(neon HWY_NEON -march=armv8-a+crypto ${unscheduled})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  tilewise_add_kernels(amx HWY_AVX3 -march=x86-64-v4 -mavx512vnni -mamx-tile -mamx-int8 GEMM gemm_amx)
  target_sources(tilewise_amx PRIVATE cpu/simd/split/table.cpp)
  tilewise_add_kernel_objects(tilewise_bfloat cpu/simd/bfloat/table.cpp HWY_AVX3 -march=x86-64-v4
                              -mavx512bf16 -mamx-tile -mamx-bf16)
  tilewise_add_kernels(vnni HWY_AVX3 -march=x86-64-v4 -mavx512vnni GEMM gemm_vnni)
  tilewise_add_kernels(avx512 HWY_AVX3 -march=x86-64-v4)
  tilewise_add_avx2_byte_product(avx_vnni gemm_avx_vnni -mavxvnni)
  tilewise_add_avx2_byte_product(seven_bit gemm_7bit -DTILEWISE_SEVEN_BIT_WEIGHTS)
  tilewise_add_kernels(avx2 HWY_AVX2 -march=x86-64-v3)
  tilewise_add_kernels(baseline HWY_SSE4 -march=x86-64-v2)
else()
  message(FATAL_ERROR "Tilewise runs on x86-64 and 64-bit Arm, not on ${CMAKE_SYSTEM_PROCESSOR}")
endif()
