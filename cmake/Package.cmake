# Installs the library for find_package(outlive), which gives the target outlive::outlive.

include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/outlive)
write_basic_package_version_file(outlive-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS outlive EXPORT outlive INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS outlive-worker DESTINATION ${CMAKE_INSTALL_LIBDIR}/outlive)
# What the build took from NVIDIA's wheels is needed at run time too. pip installs it by itself.
if(NOT SKBUILD)
  set(taken ${OUTLIVE_CUDA_INCLUDE} ${OUTLIVE_CUDNN_INCLUDE} ${OUTLIVE_NCCL_INCLUDE})
  foreach(package cu13 cudnn nccl)
    if(${OUTLIVE_WHEELS_DIRECTORY}/nvidia/${package}/include IN_LIST taken)
      install(DIRECTORY ${OUTLIVE_WHEELS_DIRECTORY}/nvidia/${package} MESSAGE_NEVER
              DESTINATION ${CMAKE_INSTALL_LIBDIR}/outlive/wheels/nvidia
              REGEX "/cu13/(bin|nvvm)$|\\.a$" EXCLUDE)
    endif()
  endforeach()
endif()
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT outlive NAMESPACE outlive:: FILE outlive-config.cmake DESTINATION ${package_directory})
install(FILES ${PROJECT_BINARY_DIR}/outlive-config-version.cmake DESTINATION ${package_directory})
install(FILES LICENSE NOTICE TYPE DOC)
