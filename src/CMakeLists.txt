find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt 9 REQUIRED)
find_path(OUTLIVE_CBLAS_INCLUDE cblas.h PATH_SUFFIXES openblas REQUIRED)

# Everything but the entry points, as objects that unit tests can link too. Folders are listed in
# the order in which they may include each other.
add_library(outlive_objects OBJECT
  core/dtype.cpp
  core/error.cpp
  core/format.cpp
  core/formula.cpp
  core/future.cpp
  core/layout.cpp
  core/names.cpp
  core/region.cpp
  core/view.cpp
  os/address_space.cpp
  os/file.cpp
  os/process.cpp
  os/shared_library.cpp
  os/socket.cpp
  os/waiting.cpp
  actor/actor.cpp
  command/blas.cpp
  command/blas_operands.cpp
  command/blas_vector.cpp
  command/channel.cpp
  command/fft.cpp
  command/jit.cpp
  command/memory.cpp
  command/program.cpp
  command/recorder.cpp
  toolchain/compiler.cpp
  toolchain/disk_cache.cpp
  toolchain/signature.cpp
  backend/walk.cpp
  backend/cpu/blas.cpp
  backend/cpu/blas_loops.cpp
  backend/cpu/crash.cpp
  backend/cpu/fft.cpp
  backend/cpu/jit.cpp
  backend/cpu/memory.cpp
  backend/cpu/platform.cpp
  backend/cpu/stream.cpp
  worker/completion.cpp
  worker/dispatcher.cpp
  worker/libraries.cpp
  worker/process.cpp
  worker/worker.cpp
  device/backlog.cpp
  device/crew.cpp
  device/device.cpp
  device/flight.cpp
  device/heap.cpp
  device/inventory.cpp
  device/job.cpp
  device/kernels.cpp
  device/machine.cpp
  device/memory.cpp
  device/monitor.cpp
  device/ordering.cpp
  device/pool.cpp
  device/recovery.cpp
  device/runtime.cpp
  device/scheduler.cpp
  device/settings.cpp
  device/snapshot.cpp
  device/supervisor.cpp
  device/transfers.cpp
  device/validity.cpp
  device/worker_link.cpp)
target_include_directories(outlive_objects
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
target_include_directories(outlive_objects SYSTEM PRIVATE ${OUTLIVE_CBLAS_INCLUDE})
target_link_libraries(outlive_objects PUBLIC fmt::fmt-header-only PRIVATE Eigen3::Eigen)
target_compile_definitions(outlive_objects PUBLIC OUTLIVE_VERSION="${PROJECT_VERSION}")
outlive_embed(toolchain/prelude/cpu.cuh toolchain/prelude/signature.cuh)

# Only the toolkit's headers are used here. Its libraries are loaded when first needed.
if(OUTLIVE_CUDA)
  find_package(CUDAToolkit 13 GLOBAL)
endif()
set(OUTLIVE_HAS_CUDA OFF PARENT_SCOPE)
set(toolchain "${CMAKE_SYSTEM_PROCESSOR}")
if(OUTLIVE_CUDA AND CUDAToolkit_FOUND)
  set(OUTLIVE_HAS_CUDA ON PARENT_SCOPE)
  string(APPEND toolchain " CUDA ${CUDAToolkit_VERSION}")
  target_sources(outlive_objects PRIVATE
    backend/cuda/blas.cpp
    backend/cuda/cublas.cpp
    backend/cuda/driver.cpp
    backend/cuda/engine.cpp
    backend/cuda/fft.cpp
    backend/cuda/jit.cpp
    backend/cuda/memory.cpp
    backend/cuda/nvrtc.cpp
    backend/cuda/own_kernel.cpp
    backend/cuda/platform.cpp
    backend/cuda/stream.cpp)
  target_include_directories(outlive_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  set_property(SOURCE backend/cuda/driver.cpp PROPERTY COMPILE_DEFINITIONS
               OUTLIVE_CUDA_LIBRARY_DIRECTORY="${CUDAToolkit_LIBRARY_DIR}")
  outlive_embed(backend/cuda/memory_kernel.cuh backend/cuda/memory_kernel.hpp math/convert.hpp
                math/walk.hpp backend/cuda/fft_kernel.cuh backend/cuda/fft_kernel.hpp)
else()
  message(STATUS "Building Outlive without its CUDA backend")
  target_sources(outlive_objects PRIVATE backend/cuda/absent.cpp)
endif()
set_property(SOURCE toolchain/compiler.cpp PROPERTY COMPILE_DEFINITIONS
             OUTLIVE_TOOLCHAIN="${toolchain}")
set_property(SOURCE os/process.cpp PROPERTY COMPILE_DEFINITIONS
             OUTLIVE_WORKER_FROM_LIBRARY="${OUTLIVE_WORKER_FROM_LIBRARY}")

add_library(outlive SHARED $<TARGET_OBJECTS:outlive_objects>)
add_library(outlive::outlive ALIAS outlive)
target_include_directories(outlive INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(outlive PUBLIC cxx_std_20)
set_target_properties(outlive PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

add_executable(outlive-worker worker/main.cpp)
target_include_directories(outlive-worker PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(outlive-worker PRIVATE outlive)
set_target_properties(outlive-worker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/outlive INSTALL_RPATH "$ORIGIN/..")
