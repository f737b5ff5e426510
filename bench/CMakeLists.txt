# The baselines are written against CUDA itself.
if(NOT OUTLIVE_HAS_CUDA)
  return()
endif()
find_package(nlohmann_json REQUIRED)

add_executable(outlive-bench baseline.cpp faults.cpp idle.cpp libraries.cpp main.cpp row.cpp
                             runtime.cpp)
target_link_libraries(outlive-bench PRIVATE outlive CUDA::cuda_driver CUDA::cublas CUDA::cufft
                                            CUDA::nvrtc nlohmann_json::nlohmann_json)
