cmake_minimum_required(VERSION 3.25)
project(outlive VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A GPU runtime whose callers outlive GPU faults")

option(OUTLIVE_CUDA "Build the CUDA backend, if a toolkit is found" ON)
option(OUTLIVE_BUILD_TOOLS "Build the outlive command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(OUTLIVE_BUILD_TESTS "Build the tests and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(OUTLIVE_BUILD_PYTHON "Build the Python package, for Python_EXECUTABLE" OFF)
option(OUTLIVE_WERROR "Treat warnings as errors" OFF)

include(cmake/Conventions.cmake)

add_subdirectory(src)
if(OUTLIVE_BUILD_TOOLS OR OUTLIVE_BUILD_PYTHON)
  add_subdirectory(src/cli)
endif()
if(OUTLIVE_BUILD_TOOLS)
  add_subdirectory(examples)
endif()
if(OUTLIVE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(OUTLIVE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()

include(cmake/Package.cmake)
