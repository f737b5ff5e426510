# A stand-in for NVIDIA's driver. It has a folder to itself, where no loader looks unless a test
# tells it to, and it is never installed.
add_library(outlive-stand-in SHARED)
outlive_add_folders(outlive-stand-in stand_in)
target_include_directories(outlive-stand-in PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
target_compile_options(outlive-stand-in PRIVATE -O1)
target_link_options(outlive-stand-in PRIVATE LINKER:--no-undefined)
set_target_properties(outlive-stand-in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stand-in)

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
