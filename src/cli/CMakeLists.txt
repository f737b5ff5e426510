find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

# A client of the public API, like any other.
add_executable(outlive-cli)
outlive_add_folders(outlive-cli .)
# Optimising CLI11 takes longer than all the rest, and it only reads the arguments.
set_property(SOURCE main.cpp PROPERTY COMPILE_OPTIONS -O0)
target_include_directories(outlive-cli PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(outlive-cli PRIVATE outlive CLI11::CLI11 nlohmann_json::nlohmann_json
                                          ZLIB::ZLIB)
set_target_properties(outlive-cli PROPERTIES OUTPUT_NAME outlive)
install(TARGETS outlive-cli)
