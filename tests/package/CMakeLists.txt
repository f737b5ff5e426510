# A user's project, built against the installed package.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)
find_package(outlive REQUIRED)
add_executable(consumer ../../examples/survive.cpp)
target_link_libraries(consumer PRIVATE outlive::outlive)
