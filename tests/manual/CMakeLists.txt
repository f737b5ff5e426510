# The manual's code, in tests that give it the names that it assumes and check what it leaves.

include(Blocks.cmake)
set(includes ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/generated)

add_executable(outlive-manual ../support/main/main.cpp)
outlive_add_folders(outlive-manual .)
target_include_directories(outlive-manual PRIVATE ${includes})
target_link_libraries(outlive-manual PRIVATE outlive_test_support outlive)
target_compile_options(outlive-manual PRIVATE -Wno-unused-parameter)
target_precompile_headers(outlive-manual REUSE_FROM outlive-conformance)
add_dependencies(outlive-manual outlive-worker outlive-manual-sort outlive-manual-service)
outlive_discover_tests(outlive-manual)

add_executable(outlive-manual-service programs/service.cpp)
target_include_directories(outlive-manual-service PRIVATE ${includes})
target_link_libraries(outlive-manual-service PRIVATE outlive)

set(libraries ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/manual)
add_library(outlive-manual-sort MODULE kernels/sort.cpp)
target_include_directories(outlive-manual-sort PRIVATE ${includes})
set_target_properties(outlive-manual-sort PROPERTIES OUTPUT_NAME sort LIBRARY_OUTPUT_DIRECTORY ${libraries}/cpu)

function(add_nvcc output source)
  add_custom_command(
    OUTPUT ${output} DEPENDS kernels/${source} DEPFILE ${source}.d COMMAND_EXPAND_LISTS VERBATIM
    COMMAND ${OUTLIVE_NVCC} -std=c++20 -ccbin ${CMAKE_CXX_COMPILER} "-I$<JOIN:${includes},;-I>" ${ARGN}
            -MD -MF ${source}.d -o ${output} ${CMAKE_CURRENT_SOURCE_DIR}/kernels/${source})
  target_sources(outlive-manual PRIVATE ${output})
endfunction()

if(OUTLIVE_HAS_CUDA)
  add_nvcc(${libraries}/cuda/libsort.so sort.cu -shared -Xcompiler=-fPIC -arch=sm_80)
  add_nvcc(${libraries}/cuda/hopper.cubin hopper.cu -cubin -DOUTLIVE_WAIT_LIMIT_MS=2000
           -gencode=arch=compute_90a,code=sm_90a)
endif()
