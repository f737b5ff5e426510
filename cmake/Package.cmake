# Installs the library for find_package(outlive), which gives the target outlive::outlive.

include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/outlive)
write_basic_package_version_file(outlive-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS outlive EXPORT outlive INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS outlive-worker DESTINATION ${CMAKE_INSTALL_LIBDIR}/outlive)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT outlive NAMESPACE outlive:: FILE outlive-config.cmake DESTINATION ${package_directory})
install(FILES ${PROJECT_BINARY_DIR}/outlive-config-version.cmake DESTINATION ${package_directory})
install(FILES LICENSE TYPE DOC)
