find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# A domain of its own keeps its translation of exceptions from other nanobind modules.
nanobind_add_module(tilewise_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN tilewise
  extension/device.cpp
  extension/gil.cpp
  extension/model.cpp
  extension/module.cpp
  extension/operators.cpp
  extension/tensor.cpp
  extension/vision.cpp)
tilewise_compile_options(tilewise_python)
set_target_properties(tilewise_python PROPERTIES UNITY_BUILD ${TILEWISE_UNITY_BUILD})
target_link_libraries(tilewise_python PRIVATE tilewise::tilewise fmt_inline)
if(NOT APPLE)
  # So that it and the process never take each other's copy of anything, such as the C++ runtime.
  file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit__core; local: *; };")
  target_link_options(tilewise_python PRIVATE
                      LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
endif()

# With the sources linked in beside the extension, this folder of the build can go on PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tilewise)
set_target_properties(tilewise_python PROPERTIES OUTPUT_NAME _core
                      LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tilewise
     tilewise/*.py tilewise/*.pyi tilewise/py.typed)
foreach(source IN LISTS sources)
  get_filename_component(folder ${package}/${source} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tilewise/${source} ${package}/${source} SYMBOLIC)
endforeach()

set(wheel_targets tilewise_python)
if(TARGET tilewise_cli)
  list(APPEND wheel_targets tilewise_cli)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/cli/tilewise ${package}/tilewise SYMBOLIC)
endif()

if(SKBUILD)
  install(TARGETS ${wheel_targets} LIBRARY DESTINATION tilewise COMPONENT wheel
          RUNTIME DESTINATION tilewise COMPONENT wheel)
endif()
