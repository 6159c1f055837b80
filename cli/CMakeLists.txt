tilewise_require(CLI11 https://github.com/CLIUtils/CLI11 v2.4.2)
tilewise_require(nlohmann_json https://github.com/nlohmann/json v3.11.3)

find_package(JPEG)
find_package(PNG)
find_path(EXIF_INCLUDE_DIR libexif/exif-data.h)
find_library(EXIF_LIBRARY exif)
if(NOT JPEG_FOUND OR NOT PNG_FOUND OR NOT EXIF_INCLUDE_DIR OR NOT EXIF_LIBRARY)
  message(FATAL_ERROR "The tilewise command needs libjpeg, libpng and libexif. Install them "
                      "(on Debian: libjpeg-dev libpng-dev libexif-dev), or build without it: "
                      "-DTILEWISE_BUILD_CLI=OFF")
endif()

add_executable(tilewise_cli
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
target_include_directories(tilewise_cli PRIVATE . ${EXIF_INCLUDE_DIR})
target_link_libraries(tilewise_cli PRIVATE tilewise::tilewise fmt::fmt CLI11::CLI11
                      nlohmann_json::nlohmann_json JPEG::JPEG PNG::PNG ${EXIF_LIBRARY})

# The command's time goes to the library and the codecs, so its own code is built for a short build.
# Most of that would go to the files that hold CLI11, nlohmann-json and the tables.
target_compile_options(tilewise_cli PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(tilewise_cli PRIVATE <fmt/format.h> <tilewise/tilewise.h>)
set_source_files_properties(formats/trace.cpp main.cpp print_json.cpp print_text.cpp
                            PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

if(BUILD_SHARED_LIBS)
  file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(tilewise_cli PROPERTIES INSTALL_RPATH $ORIGIN/${to_library})
endif()
install(TARGETS tilewise_cli)
