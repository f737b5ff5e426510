find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_path(OUTLIVE_SQLITE_INCLUDE sqlite3.h REQUIRED)
find_path(OUTLIVE_CBLAS_INCLUDE cblas.h PATH_SUFFIXES openblas REQUIRED)
find_path(OUTLIVE_LAPACK_INCLUDE lapack.h REQUIRED)

# Everything but the entry points, as objects that unit tests can link too. Folders are listed in
# the order in which they may include each other.
add_library(outlive_objects OBJECT)
outlive_add_folders(outlive_objects
  core os actor autodiff autodiff/* codegen codegen/* codegen/emit/* command command/* toolchain backend
  backend/dnn backend/solver backend/tensor backend/cpu backend/cpu/* worker/graph worker device device/* plan io nn service
  service/world llm/* llm)
target_include_directories(outlive_objects
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
target_include_directories(outlive_objects SYSTEM PRIVATE ${OUTLIVE_CBLAS_INCLUDE} ${OUTLIVE_LAPACK_INCLUDE}
                           ${OUTLIVE_SQLITE_INCLUDE})
target_link_libraries(outlive_objects PUBLIC fmt::fmt-header-only PRIVATE Eigen3::Eigen
                      nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_compile_definitions(outlive_objects PUBLIC OUTLIVE_VERSION="${PROJECT_VERSION}")
outlive_precompile(outlive_objects <fmt/core.h>)
outlive_embed(toolchain/prelude/cpu.cuh toolchain/prelude/signature.cuh)
outlive_embed_table(device_sources math/*.hpp core/finding.hpp core/sparse_places.hpp
                    backend/kernels/*.hpp backend/cuda/kernels/*.hpp backend/cuda/kernels/*.cuh
                    codegen/kernels/*.cuh codegen/kernels/*/*.cuh)
outlive_embed_table(device_headers ../include/outlive/*.cuh ../include/outlive/hopper/*.cuh)

if(OUTLIVE_HAS_CUDA)
  include(backend/cuda/Sources.cmake)
else()
  message(STATUS "Building Outlive without its CUDA backend")
  target_sources(outlive_objects PRIVATE backend/cuda/without/toolkit.cpp)
endif()
set_property(SOURCE toolchain/compiler.cpp PROPERTY COMPILE_DEFINITIONS
             OUTLIVE_TOOLCHAIN="${CMAKE_SYSTEM_PROCESSOR}")
set_property(SOURCE os/process.cpp PROPERTY COMPILE_DEFINITIONS
             OUTLIVE_WORKER_FROM_LIBRARY="${OUTLIVE_WORKER_FROM_LIBRARY}")
set_property(SOURCE toolchain/toolkit.cpp PROPERTY COMPILE_DEFINITIONS
             OUTLIVE_TOOLKIT_LIBRARIES="${OUTLIVE_TOOLKIT_LIBRARIES}")

# The wheels that belong to an installation lie around it in site-packages, or else beside the worker.
if(SKBUILD)
  set(wheels_from_worker ../../..)
else()
  set(wheels_from_worker wheels)
  file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/outlive)
  file(CREATE_LINK ${OUTLIVE_WHEELS_DIRECTORY} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/outlive/wheels SYMBOLIC)
endif()
set_property(SOURCE os/shared_library.cpp PROPERTY COMPILE_DEFINITIONS
             OUTLIVE_WHEELS_FROM_WORKER="${wheels_from_worker}")

add_library(outlive SHARED $<TARGET_OBJECTS:outlive_objects>)
target_include_directories(outlive INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(outlive PRIVATE ZLIB::ZLIB)
target_compile_features(outlive PUBLIC cxx_std_20)
target_link_options(outlive PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(NOT SKBUILD)  # A wheel has no links, so no versioned names.
  set_target_properties(outlive PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

add_executable(outlive-worker worker/main/main.cpp)
target_include_directories(outlive-worker PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(outlive-worker PRIVATE outlive)
set_target_properties(outlive-worker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/outlive INSTALL_RPATH "$ORIGIN/..")

# A project that holds Outlive's source gets the worker built along with whatever links the library.
add_library(outlive_with_worker INTERFACE)
target_link_libraries(outlive_with_worker INTERFACE outlive)
add_dependencies(outlive_with_worker outlive-worker)
add_library(outlive::outlive ALIAS outlive_with_worker)
