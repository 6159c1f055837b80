tilewise_require_headers(cli11 CLI/CLI.hpp https://github.com/CLIUtils/CLI11 v2.4.2 include)
tilewise_require_headers(json nlohmann/json.hpp https://github.com/nlohmann/json v3.11.3 include)

if(SKBUILD)
  # A wheel goes to machines that lack these libraries.
  list(PREPEND CMAKE_FIND_LIBRARY_SUFFIXES ${CMAKE_STATIC_LIBRARY_SUFFIX})
endif()
find_package(JPEG)
find_package(PNG)
if(NOT JPEG_FOUND OR NOT PNG_FOUND)
  message(FATAL_ERROR "The tilewise command needs libjpeg and libpng. Install them (on Debian: "
                      "libjpeg-dev libpng-dev), or build without it: -DTILEWISE_BUILD_CLI=OFF")
endif()

set(console ${PROJECT_SOURCE_DIR}/src/os/console/posix.cpp)
if(WIN32)
  set(console ${PROJECT_SOURCE_DIR}/src/os/console/windows.cpp)
endif()
add_executable(tilewise_cli
  ${console}
  commands/bench.cpp
  commands/classify.cpp
  commands/devices.cpp
  commands/inspect.cpp
  commands/run.cpp
  commands/tune.cpp
  formats/deferred_interrupts.cpp
  formats/exif.cpp
  formats/file.cpp
  formats/image.cpp
  formats/jpeg.cpp
  formats/labels.cpp
  formats/npy.cpp
  formats/png.cpp
  formats/trace.cpp
  cast.cpp
  device_check.cpp
  input_files.cpp
  latency.cpp
  main.cpp
  preprocess.cpp
  print_json.cpp
  print_text.cpp
  progress_bar.cpp
  random_inputs.cpp
  table.cpp)
set_target_properties(tilewise_cli PROPERTIES OUTPUT_NAME tilewise
                      UNITY_BUILD ${TILEWISE_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
tilewise_compile_options(tilewise_cli)
target_include_directories(tilewise_cli PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilewise_cli PRIVATE tilewise::tilewise fmt_inline cli11 json JPEG::JPEG PNG::PNG)

# The command's time goes to the library and the codecs, so its own code is built for a short build.
# Most of that would go to the files that hold CLI11, nlohmann-json and the tables.
target_compile_options(tilewise_cli PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(tilewise_cli PRIVATE <fmt/format.h> <tilewise/tilewise.h>)
set_source_files_properties(${console} formats/trace.cpp main.cpp print_json.cpp print_text.cpp
                            PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

if(BUILD_SHARED_LIBS)
  file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set(origin $ORIGIN)
  if(APPLE)
    set(origin @loader_path)
  endif()
  set_target_properties(tilewise_cli PROPERTIES INSTALL_RPATH ${origin}/${to_library})
endif()
# The archive of the library must not depend on this machine's libjpeg and libpng.
install(TARGETS tilewise_cli COMPONENT command)
