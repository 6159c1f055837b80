# An inline function that a kernel object shares with the rest of the library might be the copy that
# the linker keeps, and would then run its AVX instructions on any CPU. Nor may an object run code
# as the program starts. So each must define its table, and otherwise only Highway's own functions,
# whose namespace is particular to the instruction set.
foreach(object IN LISTS OBJECTS)
  execute_process(COMMAND ${NM} --defined-only --demangle ${object} OUTPUT_VARIABLE symbols
                  COMMAND_ERROR_IS_FATAL ANY)
  if(NOT symbols MATCHES " [DR] tilewise::cpu::[a-z0-9_]+_(kernels|gemm)")
    message(FATAL_ERROR "${object} has no table of kernels")
  endif()
  string(REGEX MATCHALL "[^\n]*( [TW] |_GLOBAL__sub_I)[^\n]*" shared "${symbols}")
  list(FILTER shared EXCLUDE REGEX "hwy::N_")
  if(shared)
    message(FATAL_ERROR "${object} shares code: ${shared}")
  endif()
endforeach()
