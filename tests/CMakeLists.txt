find_package(GTest REQUIRED)
include(GoogleTest)

set(environment OUTLIVE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/kernel-cache)

add_library(outlive_test_support STATIC)
outlive_add_folders(outlive_test_support support)
target_include_directories(outlive_test_support PUBLIC . ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(outlive_test_support PUBLIC GTest::gmock outlive_hopper_gemm)
if(NOT OUTLIVE_BUILD_TOOLS)
  add_subdirectory(../examples/hopper hopper EXCLUDE_FROM_ALL)
endif()

add_subdirectory(fuzz)

# Tests are mostly assertion macros, which take long to optimise and gain nothing by it.
add_compile_options(-O0)

set(OUTLIVE_TESTS "*" CACHE STRING "Builds only the test files whose names start like this")
function(add_suite target)
  list(TRANSFORM ARGN APPEND /${OUTLIVE_TESTS}*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(${target} ${sources} support/main/main.cpp)
  outlive_precompile(${target} <gmock/gmock.h>)
endfunction()

# One suite for both backends, through the public API of the shared library.
add_suite(outlive-conformance conformance autodiff)
target_precompile_headers(outlive-conformance PRIVATE <random> <outlive/outlive.hpp>)
find_package(nlohmann_json REQUIRED)
target_link_libraries(outlive-conformance PRIVATE outlive_test_support outlive nlohmann_json::nlohmann_json)

add_executable(outlive-test-caller support/main/caller.cpp)
target_link_libraries(outlive-test-caller PRIVATE outlive_test_support outlive)
add_executable(outlive-test-peer support/main/peer.cpp)
target_link_libraries(outlive-test-peer PRIVATE outlive)
add_library(outlive-test-functions MODULE support/main/functions.cpp)
target_include_directories(outlive-test-functions PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_options(outlive-test-functions PRIVATE LINKER:--no-undefined)
add_dependencies(outlive-conformance outlive-test-caller outlive-test-peer outlive-test-functions
                 outlive-worker)

if(OUTLIVE_HAS_CUDA)
  add_library(outlive-test-profiler MODULE support/main/profiler.cpp)
  target_include_directories(outlive-test-profiler SYSTEM PRIVATE ${OUTLIVE_CUDA_INCLUDE})
  add_dependencies(outlive-conformance outlive-test-profiler)
endif()

# The private parts, linked directly.
add_suite(outlive-unit actor backend codegen command core device llm math toolchain worker)
find_library(OUTLIVE_MPFR NAMES libmpfr.a REQUIRED)
find_library(OUTLIVE_GMP NAMES libgmp.a REQUIRED)
target_link_libraries(outlive-unit PRIVATE ${OUTLIVE_MPFR} ${OUTLIVE_GMP})
target_link_libraries(outlive-unit PRIVATE outlive_objects outlive_test_support)
target_compile_definitions(outlive-unit PRIVATE $<$<BOOL:${OUTLIVE_HAS_CUDA}>:OUTLIVE_HAS_CUDA>)
add_dependencies(outlive-unit outlive-worker)

target_sources(outlive-unit PRIVATE codegen/emulation.cpp)
outlive_embed(../tests/codegen/threads.cuh ../tests/codegen/tensor_cores.cuh)

set_property(SOURCE device/formats_test.cpp PROPERTY COMPILE_DEFINITIONS
             OUTLIVE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
add_dependencies(outlive-unit outlive-test-functions)

add_library(outlive_test_cases STATIC)
outlive_add_folders(outlive_test_cases autodiff/cases)
target_link_libraries(outlive_test_cases PUBLIC outlive_test_support)
target_link_libraries(outlive-unit PRIVATE outlive_test_cases)
target_link_libraries(outlive-conformance PRIVATE outlive_test_cases)

# These compare with outside references, and fail where scripts/setup has not installed those.
add_executable(outlive-test-samples autodiff/main/samples.cpp)
target_link_libraries(outlive-test-samples PRIVATE outlive_test_cases outlive)
set(references ${PROJECT_SOURCE_DIR}/build/references/bin/python)
# Without its bytecode PyTorch takes three times as long to import, so that is kept in the build tree.
set(bytecode PYTHONPYCACHEPREFIX=${PROJECT_BINARY_DIR}/pycache PYTHONDONTWRITEBYTECODE=)
add_test(NAME pytorch COMMAND ${references} ${CMAKE_CURRENT_SOURCE_DIR}/reference/test_pytorch.py)
add_test(NAME xla COMMAND ${references} ${CMAKE_CURRENT_SOURCE_DIR}/reference/test_xla.py)
add_test(NAME formats COMMAND ${references} ${CMAKE_CURRENT_SOURCE_DIR}/reference/test_files.py)
set_tests_properties(pytorch xla formats PROPERTIES TIMEOUT 600
                     ENVIRONMENT "OUTLIVE_BUILD=${PROJECT_BINARY_DIR};${bytecode}")

set(timeout 300)
if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  set(timeout 1800)
endif()

# A sanitizer's report in a worker would otherwise pass for one more fault that the test survived.
function(outlive_discover_tests target)
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT ${timeout} ENVIRONMENT ${environment}
                                  FAIL_REGULAR_EXPRESSION "Sanitizer:|runtime error:")
endfunction()
outlive_discover_tests(outlive-conformance)
outlive_discover_tests(outlive-unit)
add_subdirectory(manual)
if(OUTLIVE_HAS_CUDA)
  add_subdirectory(driver)
endif()
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/sanitizer_options.cmake)

if(OUTLIVE_BUILD_TOOLS)
  find_program(OUTLIVE_PYTHON python3 REQUIRED)
  add_test(NAME commands COMMAND ${OUTLIVE_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/cli/test_commands.py)
  add_test(NAME machines COMMAND ${OUTLIVE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/cli/test_machines.py)
  add_test(NAME train COMMAND ${OUTLIVE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/cli/test_train.py)
  add_test(NAME services COMMAND ${references} ${CMAKE_CURRENT_SOURCE_DIR}/cli/test_services.py)
  add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check ${PROJECT_BINARY_DIR})
  add_test(NAME manifest_page COMMAND ${OUTLIVE_PYTHON} ${PROJECT_SOURCE_DIR}/scripts/manifest_page.py
                                      --check --outlive $<TARGET_FILE:outlive-cli>)
  add_test(NAME pages COMMAND ${OUTLIVE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/manual/test_pages.py)
  add_test(NAME figures COMMAND ${OUTLIVE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/manual/test_figures.py)
  set_tests_properties(commands machines train services package PROPERTIES
                       TIMEOUT 900 ENVIRONMENT "${environment};${bytecode};OUTLIVE_BUILD=${PROJECT_BINARY_DIR}")
endif()

if(OUTLIVE_BUILD_TOOLS)
  add_test(NAME models COMMAND ${references} -B ${CMAKE_CURRENT_SOURCE_DIR}/cli/test_models.py)
  set_tests_properties(models PROPERTIES
                       TIMEOUT 900 ENVIRONMENT "${environment};OUTLIVE_BUILD=${PROJECT_BINARY_DIR}")
endif()

if(OUTLIVE_BUILD_PYTHON)
  # Long groups are tests of their own, so that two cores share them.
  file(GLOB supervise CONFIGURE_DEPENDS python/test_supervise*.py python/test_judge*.py)
  file(GLOB from_torch CONFIGURE_DEPENDS python/test_*torch*.py python/test_aten.py python/test_architectures.py)
  file(GLOB tensor_cores CONFIGURE_DEPENDS python/test_tensor_core*.py python/test_*attention*.py)
  file(GLOB language_models CONFIGURE_DEPENDS python/test_llm*.py)
  file(GLOB tracing CONFIGURE_DEPENDS python/test_tra*.py python/test_nn*.py python/test_composed.py
       python/test_control.py python/test_dynamic.py python/test_for_models.py)
  list(REMOVE_ITEM from_torch ${supervise})
  set(groups supervise from_torch tensor_cores language_models tracing)
  set(left_out)
  foreach(group IN LISTS groups)
    add_test(NAME ${group} COMMAND ${references} -m pytest -q ${${group}})
    list(APPEND left_out ${${group}})
  endforeach()
  list(TRANSFORM left_out PREPEND --ignore=)
  add_test(NAME python COMMAND ${references} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/python ${left_out})
  set_tests_properties(python ${groups} PROPERTIES
    TIMEOUT 900 COST 100 ENVIRONMENT "${environment};PYTHONPATH=${PROJECT_BINARY_DIR}/python;${bytecode}")
endif()

if(OUTLIVE_BUILD_PYTHON AND OUTLIVE_HAS_CUDA)
  add_executable(outlive-test-loader support/main/loader.cpp)
  target_link_libraries(outlive-test-loader PRIVATE outlive_objects)
  list(GET OUTLIVE_CUDA_INCLUDE 0 headers)
  add_test(NAME wheels COMMAND ${references} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/package)
  set_tests_properties(wheels PROPERTIES TIMEOUT 600 ENVIRONMENT
                       "OUTLIVE_BUILD=${PROJECT_BINARY_DIR};OUTLIVE_CUDA_INCLUDE=${headers}")
endif()
