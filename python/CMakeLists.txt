# The Python package. In a build tree it is python/outlive there, whose .py files are links to these.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3.1 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/outlive)

if(SKBUILD_SABI_COMPONENT)  # scripts/wheel asks for it, and gets it from Python 3.12 on.
  set(stable_abi STABLE_ABI)
endif()

# A client of the public API, apart from a few of core's headers and the strided kernels.
nanobind_add_module(outlive-python NB_SUPPRESS_WARNINGS NOMINSIZE ${stable_abi})
outlive_add_folders(outlive-python src)
get_target_property(libraries outlive-python LINK_LIBRARIES)
list(FILTER libraries INCLUDE REGEX "^nanobind")
target_compile_options(${libraries} PRIVATE -w)
target_include_directories(outlive-python PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(outlive-python PRIVATE outlive)
target_compile_options(outlive-python PRIVATE $<$<CONFIG:Release>:-O1>)  # It only passes calls on.
outlive_precompile(outlive-python <nanobind/nanobind.h>)
set_target_properties(outlive-python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                      INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
add_dependencies(outlive-python outlive-worker outlive-cli)

nanobind_add_stub(outlive-python-stub MODULE _core OUTPUT ${package}/_core.pyi
                  PYTHON_PATH ${package} DEPENDS outlive-python)

if(SKBUILD)
  install(TARGETS outlive-python DESTINATION .)
  install(FILES ${package}/_core.pyi DESTINATION .)
else()
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/outlive outlive/*)
  file(MAKE_DIRECTORY ${package})
  file(GLOB links ${package}/*)
  foreach(link IN LISTS links)
    if(IS_SYMLINK ${link} AND NOT EXISTS ${link})  # Its source has moved.
      file(REMOVE ${link})
    endif()
  endforeach()
  foreach(file IN LISTS files)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/outlive/${file} ${package}/${file} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ../../bin ${package}/bin SYMBOLIC)
endif()
