# Runs the kernels' small cases in TESTS on Oclgrind. It exits with 0 whatever it finds, so its log
# decides; and the programs that it leaves in the cache show that it was the device.
set(folder ${CMAKE_CURRENT_BINARY_DIR}/oclgrind)
file(REMOVE_RECURSE ${folder})
file(MAKE_DIRECTORY ${folder})
set(ENV{TILEWISE_CACHE_DIR} ${folder})
execute_process(COMMAND oclgrind --data-races --uniform-writes --check-api --log ${folder}/log
                        ${TESTS} --gtest_filter=OpenclKernels*
                COMMAND_ERROR_IS_FATAL ANY)

file(READ ${folder}/log findings)
if(NOT findings STREQUAL "")
  message(FATAL_ERROR "Oclgrind found:\n${findings}")
endif()

file(GLOB programs ${folder}/*.program)
list(GET programs 0 program)
file(STRINGS ${program} device REGEX "Oclgrind" LIMIT_COUNT 1)
if(NOT device)
  message(FATAL_ERROR "The kernels did not run on Oclgrind")
endif()
