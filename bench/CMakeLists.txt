# What bench/run needs. No test does, so they are no part of `all`.
add_custom_target(benchmarks)

add_executable(outlive-bench-tape tape/scaling.cpp)
target_link_libraries(outlive-bench-tape PRIVATE outlive)
add_executable(outlive-bench-growth limits/growth.cpp)
target_link_libraries(outlive-bench-growth PRIVATE outlive)
add_executable(outlive-bench-commands commands/bandwidth.cpp)
target_link_libraries(outlive-bench-commands PRIVATE outlive)
add_dependencies(benchmarks outlive-bench-commands)

find_package(nlohmann_json REQUIRED)
add_library(outlive_bench_rows STATIC row.cpp)
target_include_directories(outlive_bench_rows PUBLIC .)
target_link_libraries(outlive_bench_rows PUBLIC outlive nlohmann_json::nlohmann_json)

# Each row's file names its sizes freely, so these files are not joined.
set(OUTLIVE_UNITY OFF)

add_executable(outlive-bench-compile)
outlive_add_folders(outlive-bench-compile compile)
outlive_precompile(outlive-bench-compile)
target_link_libraries(outlive-bench-compile PRIVATE outlive_bench_rows)
add_dependencies(benchmarks outlive-bench-compile)

# The other suites' baselines are written against CUDA itself, and link a toolkit's libraries.
if(NOT OUTLIVE_HAS_TOOLKIT)
  return()
endif()

add_executable(outlive-bench baseline.cpp comparison.cpp faults.cpp idle.cpp main.cpp runtime.cpp)
outlive_add_folders(outlive-bench graphs libraries)
outlive_precompile(outlive-bench)
target_link_libraries(outlive-bench PRIVATE
  outlive_bench_rows outlive_hopper_gemm CUDA::cuda_driver CUDA::cublas
  CUDA::cublasLt CUDA::cufft CUDA::curand CUDA::cusolver CUDA::cusparse CUDA::nvrtc)
add_dependencies(benchmarks outlive-bench)
include(libraries/dnn/Sources.cmake OPTIONAL)
