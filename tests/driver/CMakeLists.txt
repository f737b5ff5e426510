# A stand-in for NVIDIA's driver. It has a folder to itself, where no loader looks unless a test
# tells it to, and it is never installed.
add_library(outlive-stand-in SHARED)
outlive_add_folders(outlive-stand-in stand_in)
target_include_directories(outlive-stand-in PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
target_compile_options(outlive-stand-in PRIVATE -O1)
target_link_options(outlive-stand-in PRIVATE LINKER:--no-undefined)
set_target_properties(outlive-stand-in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stand-in)

add_library(outlive-stand-in-nvml SHARED nvml/nvml.cpp)
set_target_properties(outlive-stand-in-nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stand-in)
add_dependencies(outlive-stand-in outlive-stand-in-nvml)

# The library as a build without CUDA makes it, for the price of one small file and a link.
find_package(ZLIB REQUIRED)
add_library(outlive-without-cuda SHARED ${PROJECT_SOURCE_DIR}/src/backend/cuda/without/toolkit.cpp
            "$<FILTER:$<TARGET_OBJECTS:outlive_objects>,EXCLUDE,backend.cuda>")
target_include_directories(outlive-without-cuda PRIVATE
                           $<TARGET_PROPERTY:outlive_objects,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(outlive-without-cuda PRIVATE OUTLIVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(outlive-without-cuda PRIVATE ZLIB::ZLIB)
target_link_options(outlive-without-cuda PRIVATE $<TARGET_PROPERTY:outlive,LINK_OPTIONS>)
set_target_properties(outlive-without-cuda PROPERTIES OUTPUT_NAME outlive
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/without-cuda)
add_dependencies(outlive-stand-in outlive-without-cuda)

# A process can load only one driver, so these tests are a program of their own.
add_executable(outlive-driver-tests ../support/main/main.cpp)
outlive_add_folders(outlive-driver-tests .)
target_link_libraries(outlive-driver-tests PRIVATE outlive_test_support outlive)
add_dependencies(outlive-driver-tests outlive-stand-in outlive-worker)
outlive_discover_tests(outlive-driver-tests)

# Both take cuda.h from where the library does.
foreach(target outlive-stand-in outlive-driver-tests)
  target_include_directories(${target} SYSTEM PRIVATE
                             $<TARGET_PROPERTY:outlive_objects,INCLUDE_DIRECTORIES>)
endforeach()
