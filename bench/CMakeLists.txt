add_executable(tilewise_layer layer.cpp)
tilewise_compile_options(tilewise_layer)
target_link_libraries(tilewise_layer PRIVATE tilewise::tilewise)

add_executable(tilewise_ceilings ceilings.cpp)
tilewise_compile_options(tilewise_ceilings)
target_include_directories(tilewise_ceilings PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tilewise_ceilings PRIVATE tilewise::tilewise fmt::fmt)
