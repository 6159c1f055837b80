# Installs the library and its headers, for find_package(tilewise) and for pkg-config. CPack
# makes an archive of the same files.
include(CMakePackageConfigHelpers)

install(TARGETS tilewise EXPORT tilewise-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tilewise DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilewise)
get_target_property(library_type tilewise TYPE)
install(EXPORT tilewise-targets NAMESPACE tilewise:: DESTINATION ${package_folder})
configure_file(cmake/tilewise-config.cmake.in tilewise-config.cmake @ONLY)
write_basic_package_version_file(tilewise-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilewise-config.cmake
        ${PROJECT_BINARY_DIR}/tilewise-config-version.cmake DESTINATION ${package_folder})

# Its paths start from where it lies, so that they hold for any --prefix.
foreach(folder LIBDIR INCLUDEDIR)
  file(RELATIVE_PATH relative_${folder} ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
       ${CMAKE_INSTALL_FULL_${folder}})
endforeach()
if(library_type STREQUAL STATIC_LIBRARY AND APPLE)
  set(dependencies -lc++)
elseif(library_type STREQUAL STATIC_LIBRARY AND WIN32)
  set(dependencies "-lstdc++ -pthread")
elseif(library_type STREQUAL STATIC_LIBRARY)
  set(dependencies "-lstdc++ -lm -ldl -pthread")
endif()
configure_file(cmake/tilewise.pc.in tilewise.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilewise.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY licenses DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR TGZ)
if(WIN32)
  set(CPACK_GENERATOR ZIP)
endif()
string(TOLOWER ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR} CPACK_SYSTEM_NAME)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} tilewise Unspecified /)
include(CPack)
