add_subdirectory(hopper)

find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)

add_library(outlive_idx STATIC common/idx.cpp)
target_link_libraries(outlive_idx PRIVATE ZLIB::ZLIB)

add_executable(outlive-nearest nearest/main.cpp nearest/search.cpp)
target_link_libraries(outlive-nearest PRIVATE outlive outlive_idx CLI11::CLI11)

add_executable(outlive-conjugate-gradient conjugate_gradient.cpp)
target_link_libraries(outlive-conjugate-gradient PRIVATE outlive)

add_executable(outlive-matched-filter matched_filter.cpp)
target_link_libraries(outlive-matched-filter PRIVATE outlive)

add_executable(outlive-survive survive.cpp)
target_link_libraries(outlive-survive PRIVATE outlive)

find_package(nlohmann_json REQUIRED)
add_executable(outlive-judge judge/judge.cpp judge/main.cpp judge/source.cpp)
target_link_libraries(outlive-judge PRIVATE outlive CLI11::CLI11 nlohmann_json::nlohmann_json)

foreach(name greeks stages tokens)
  add_executable(outlive-${name} ${name}.cpp)
  target_link_libraries(outlive-${name} PRIVATE outlive)
endforeach()

add_executable(outlive-fashion fashion.cpp)
target_link_libraries(outlive-fashion PRIVATE outlive outlive_idx CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(outlive-serve serve.cpp)
target_link_libraries(outlive-serve PRIVATE outlive CLI11::CLI11 nlohmann_json::nlohmann_json)

# scripts/run builds none of the examples, so an install first builds those that it needs.
set(installed outlive-fashion outlive-judge outlive-nearest)
list(JOIN installed " " names)
install(CODE "execute_process(COMMAND \"${CMAKE_COMMAND}\" --build \"${CMAKE_BINARY_DIR}\"
                              --target ${names} COMMAND_ERROR_IS_FATAL ANY)")
install(TARGETS ${installed})
