# The CUDA backend's part of src/CMakeLists.txt.

outlive_add_folders(outlive_objects backend/cuda backend/cuda/blaslt backend/cuda/graph
                    backend/cuda/random backend/cuda/solver backend/cuda/sparse)
target_include_directories(outlive_objects SYSTEM PRIVATE ${OUTLIVE_CUDA_INCLUDE})

if(OUTLIVE_CUDNN_INCLUDE AND OUTLIVE_CUDNN_FRONTEND_INCLUDE)
  outlive_add_folders(outlive_objects backend/cuda/dnn)
  target_include_directories(outlive_objects SYSTEM PRIVATE ${OUTLIVE_CUDNN_INCLUDE}
                             ${OUTLIVE_CUDNN_FRONTEND_INCLUDE})
  include(backend/cuda/dnn/Options.cmake OPTIONAL)
else()
  message(STATUS "Building Outlive without cuDNN")
  target_sources(outlive_objects PRIVATE backend/cuda/without/dnn.cpp)
endif()

# Only the tests fetch cuTENSOR. Its options go to its own files, so that its arrival does not compile
# the whole library again.
if(OUTLIVE_CUTENSOR_INCLUDE)
  outlive_add_folders(outlive_objects backend/cuda/cutensor)
  file(GLOB sources backend/cuda/cutensor/*.cpp)
  set_property(SOURCE ${sources} PROPERTY COMPILE_OPTIONS -isystem${OUTLIVE_CUTENSOR_INCLUDE})
else()
  message(STATUS "Building Outlive without cuTENSOR")
  target_sources(outlive_objects PRIVATE backend/cuda/without/cutensor.cpp)
endif()

if(OUTLIVE_NCCL_INCLUDE)
  outlive_add_folders(outlive_objects backend/cuda/collective)
  target_include_directories(outlive_objects SYSTEM PRIVATE ${OUTLIVE_NCCL_INCLUDE})
else()
  message(STATUS "Building Outlive without NCCL")
  target_sources(outlive_objects PRIVATE backend/cuda/without/nccl.cpp)
endif()
