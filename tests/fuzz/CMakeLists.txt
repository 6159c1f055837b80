# Counters alone, and none in the microkernels: the tests run on the same library, and tracing its
# comparisons would make them several times slower.
foreach(target tilewise tilewise_cold)
  target_compile_options(${target} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
endforeach()

add_executable(fuzz_onnx onnx.cpp onnx_fields.cpp onnx_mutator.cpp)
target_link_libraries(fuzz_onnx PRIVATE protozero)

add_executable(fuzz_npy npy.cpp ${PROJECT_SOURCE_DIR}/cli/formats/npy.cpp)
target_include_directories(fuzz_npy PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_compile_options(fuzz_npy PRIVATE -fsanitize=fuzzer)

foreach(target fuzz_onnx fuzz_npy)
  tilewise_compile_options(${target})
  target_link_libraries(${target} PRIVATE tilewise::tilewise fmt_inline)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
endforeach()
