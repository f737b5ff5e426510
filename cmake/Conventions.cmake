# What all of Outlive's targets share.

include(GNUInstallDirs)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The build tree has the shape of an installed one, and paths between its parts are relative, so
# either can be moved. The worker lies below the library, where the library looks for it.
set(OUTLIVE_WORKER_FROM_LIBRARY outlive/outlive-worker)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
file(RELATIVE_PATH library_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH "$ORIGIN/${library_from_program}")

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                    $<$<BOOL:${OUTLIVE_WERROR}>:-Werror>)
# src/math gives the same bits everywhere only if it is computed as written, whatever the flags of a
# project that holds Outlive's source.
add_compile_options(-fno-fast-math -ffp-contract=off)

# Makes each file, given relative to src/, a string literal in "embedded/<file>.inc".
function(outlive_embed)
  foreach(file IN LISTS ARGN)
    set(path ${PROJECT_SOURCE_DIR}/src/${file})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} text)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/embedded/${file}.inc
         CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  endforeach()
endfunction()

# The same for all files that match the patterns, as a list of {path, text} in "embedded/<name>.inc".
function(outlive_embed_table name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src ${ARGN})
  outlive_embed(${files})
  list(TRANSFORM files REPLACE ".+" "{\"\\0\",\n#include \"embedded/\\0.inc\"\n},\n")
  list(JOIN files "" rows)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/embedded/${name}.inc CONTENT "@rows@" @ONLY)
endfunction()

# Parsing these is a third of the time of most files. scripts/lint checks each file without them.
function(outlive_precompile target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <atomic> <chrono> <complex> <condition_variable> <coroutine> <functional>
    <map> <memory> <mutex> <optional> <ranges> <span> <string> <thread> <variant> <vector> ${ARGN})
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)  # For ccache.
endfunction()

# Adds the .cpp files that lie directly in each folder. Under OUTLIVE_UNITY a folder is compiled as
# one file, so its private names must differ. A file with options of its own is compiled alone.
function(outlive_add_folders target)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OUTLIVE_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
  endforeach()
endfunction()
