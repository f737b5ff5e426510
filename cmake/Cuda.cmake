# Finds the headers of CUDA, cuDNN, NCCL and cuTENSOR, and takes those that the machine lacks from
# NVIDIA's wheels. Nothing is linked: src/toolchain/toolkit.cpp loads each library when it is needed.
#
#   OUTLIVE_HAS_CUDA            Whether the CUDA backend is built
#   OUTLIVE_HAS_TOOLKIT         Whether its headers are a toolkit's, whose CUDA:: targets then exist
#   OUTLIVE_CUDA_INCLUDE        CUDA's headers. Likewise for CUDNN, CUDNN_FRONTEND, NCCL and CUTENSOR
#   OUTLIVE_CUDA_VERSION        Their release
#   OUTLIVE_TOOLKIT_LIBRARIES   The folders of their libraries, with colons between
#   OUTLIVE_NVCC                The command of nvcc, which only the tests use

# CUDA 13.0.2. The oldest release of CUDA 13 names no function that a later one lacks.
set(cuda_wheels
  nvidia_cuda_runtime-13.0.96 nvidia_cuda_crt-13.0.88 nvidia_cuda_cccl-13.0.85
  nvidia_cuda_nvrtc-13.0.88 nvidia_nvjitlink-13.0.88 nvidia_nvtx-13.0.85 nvidia_cublas-13.1.0.3
  nvidia_cufft-12.0.0.61 nvidia_curand-10.4.0.35 nvidia_cusolver-12.0.4.66 nvidia_cusparse-12.6.3.3)
set(cuda_headers cuda.h crt/host_defines.h nvrtc.h nvJitLink.h nvtx3/nvToolsExt.h cublas_v2.h
                 cufftXt.h curand.h cusolverDn.h cusparse.h)

set(OUTLIVE_HAS_CUDA OFF)
set(OUTLIVE_HAS_TOOLKIT OFF)
include(${CMAKE_CURRENT_LIST_DIR}/Wheels.cmake)
if(NOT OUTLIVE_NVIDIA_WHEELS MATCHES "^(AUTO|ALWAYS|NEVER)$")
  message(FATAL_ERROR "OUTLIVE_NVIDIA_WHEELS is AUTO, ALWAYS or NEVER, not \"${OUTLIVE_NVIDIA_WHEELS}\"")
elseif(NOT OUTLIVE_CUDA)
  return()
endif()

# A toolkit serves only if it is whole, so that the headers of two releases never meet.
if(NOT OUTLIVE_NVIDIA_WHEELS STREQUAL ALWAYS)
  find_package(CUDAToolkit 13 QUIET GLOBAL)
endif()
if(CUDAToolkit_FOUND AND CUDAToolkit_VERSION_MAJOR EQUAL 13)
  set(OUTLIVE_HAS_TOOLKIT ON)
  foreach(header IN LISTS cuda_headers)
    unset(found)
    find_file(found ${header} PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE)
    if(NOT found)
      message(STATUS "The CUDA toolkit in ${CUDAToolkit_BIN_DIR} lacks ${header}")
      set(OUTLIVE_HAS_TOOLKIT OFF)
    endif()
  endforeach()
endif()

# What pip builds is often for another machine, as in an image or on a login node.
find_library(driver libcuda.so.1 NO_CACHE PATHS ENV LD_LIBRARY_PATH /usr/lib/wsl/lib
             /usr/local/nvidia/lib64)
set(use_wheels OFF)
if(OUTLIVE_NVIDIA_WHEELS STREQUAL ALWAYS)
  set(use_wheels ON)
elseif(OUTLIVE_NVIDIA_WHEELS STREQUAL AUTO AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$"
       AND (driver OR CUDAToolkit_FOUND OR SKBUILD))
  set(use_wheels ON)
endif()

set(wheels ${OUTLIVE_WHEELS_DIRECTORY})
set(needed "")
if(OUTLIVE_HAS_TOOLKIT)
  set(OUTLIVE_CUDA_INCLUDE ${CUDAToolkit_INCLUDE_DIRS})
  set(OUTLIVE_CUDA_VERSION ${CUDAToolkit_VERSION})
  set(OUTLIVE_TOOLKIT_LIBRARIES ${CUDAToolkit_LIBRARY_DIR})
  set(OUTLIVE_NVCC ${CUDAToolkit_NVCC_EXECUTABLE})
elseif(use_wheels)
  list(APPEND needed ${cuda_wheels})
  set(OUTLIVE_CUDA_INCLUDE ${wheels}/nvidia/cu13/include)
  set(OUTLIVE_CUDA_VERSION 13.0.88)
  if(OUTLIVE_BUILD_TESTS)
    list(APPEND needed nvidia_cuda_nvcc-13.0.88 nvidia_nvvm-13.0.88)
    set(OUTLIVE_NVCC ${wheels}/nvidia/cu13/bin/nvcc -L${wheels}/nvidia/cu13/lib)
  endif()
else()
  return()
endif()
set(OUTLIVE_HAS_CUDA ON)
message(STATUS "Using the headers of CUDA ${OUTLIVE_CUDA_VERSION} in ${OUTLIVE_CUDA_INCLUDE}")

# Sets OUTLIVE_<name>_INCLUDE to a folder that holds `header`, unless the user has. The machine's
# copy serves if the file VERSION_FILE beside it has a line that matches VERSION. Otherwise it is in
# the FOLDER of the WHEEL, which is added to `needed` only if WANTED.
function(outlive_find_headers name header)
  cmake_parse_arguments(PARSE_ARGV 2 "" "" "WHEEL;FOLDER;WANTED;VERSION_FILE;VERSION" "")
  set(variable OUTLIVE_${name}_INCLUDE)
  if(EXISTS "${${variable}}/${header}")
    return()
  endif()
  if(NOT OUTLIVE_NVIDIA_WHEELS STREQUAL ALWAYS)
    find_path(folder ${header} HINTS ${OUTLIVE_CUDA_INCLUDE} NO_CACHE VALIDATOR outlive_has_version)
  endif()
  if(NOT folder AND ((use_wheels AND _WANTED) OR EXISTS ${wheels}/${_WHEEL}.dist-info))
    set(needed ${needed} ${_WHEEL} PARENT_SCOPE)
    set(folder ${wheels}/${_FOLDER})
  endif()
  string(REGEX REPLACE "/$" "" folder "${folder}")
  set(${variable} "${folder}" PARENT_SCOPE)
endfunction()

function(outlive_has_version result folder)
  if(EXISTS ${folder}/${_VERSION_FILE})
    file(STRINGS ${folder}/${_VERSION_FILE} lines REGEX "^#define +${_VERSION}( |$)")
  endif()
  if(NOT lines)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

outlive_find_headers(CUDNN cudnn.h VERSION_FILE cudnn_version.h VERSION "CUDNN_MAJOR +9"
                     WHEEL nvidia_cudnn_cu13-9.19.0.56 FOLDER nvidia/cudnn/include WANTED ON)
outlive_find_headers(CUDNN_FRONTEND cudnn_frontend.h VERSION_FILE cudnn_frontend_version.h
                     VERSION "CUDNN_FRONTEND_MINOR_VERSION +18"
                     WHEEL nvidia_cudnn_frontend-1.18.0 FOLDER include WANTED ON)
outlive_find_headers(NCCL nccl.h VERSION_FILE nccl.h VERSION "NCCL_MAJOR +2"
                     WHEEL nvidia_nccl_cu13-2.28.9 FOLDER nvidia/nccl/include WANTED ON)
# No command uses cuTENSOR unless it asks to, and its wheel has 306 MiB.
set(wants_cutensor OFF)
if(OUTLIVE_BUILD_TESTS OR SKBUILD)
  set(wants_cutensor ON)
endif()
outlive_find_headers(CUTENSOR cutensor.h VERSION_FILE cutensor.h VERSION "CUTENSOR_MAJOR +2"
                     WHEEL cutensor_cu13-2.4.1 FOLDER cutensor/include WANTED ${wants_cutensor})
outlive_unpack_wheels(${needed})

# These need not lie with the toolkit, nor where the loader looks.
if(NOT SKBUILD)
  foreach(folder IN ITEMS ${OUTLIVE_CUDNN_INCLUDE} ${OUTLIVE_NCCL_INCLUDE} ${OUTLIVE_CUTENSOR_INCLUDE})
    cmake_path(REPLACE_FILENAME folder lib)
    list(APPEND OUTLIVE_TOOLKIT_LIBRARIES ${folder})
  endforeach()
  list(REMOVE_DUPLICATES OUTLIVE_TOOLKIT_LIBRARIES)
  list(JOIN OUTLIVE_TOOLKIT_LIBRARIES : OUTLIVE_TOOLKIT_LIBRARIES)
endif()
