# Cuts the C++ and CUDA code out of the manual. Block n of PAGE.md, in any folder of docs, becomes
# "manual/PAGE/n.inc", and as a string literal "manual/PAGE/n.text". Some file in this folder must
# include each block.

file(GLOB_RECURSE pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
list(APPEND pages ${PROJECT_SOURCE_DIR}/README.md)
file(GLOB_RECURSE users ${CMAKE_CURRENT_LIST_DIR}/*.cpp ${CMAKE_CURRENT_LIST_DIR}/*.cu)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} ${users})

set(included "")
foreach(user IN LISTS users)
  file(STRINGS ${user} lines REGEX "^#include \"manual/")
  list(APPEND included ${lines})
endforeach()

foreach(page IN LISTS pages)
  cmake_path(GET page STEM name)
  file(READ ${page} rest)
  set(number 0)
  while(rest MATCHES "\n```(cpp|cuda)\n(.*)")
    set(rest "${CMAKE_MATCH_2}")
    string(FIND "${rest}" "\n```" length)
    string(SUBSTRING "${rest}" 0 ${length} code)
    math(EXPR number "${number} + 1")
    set(block manual/${name}/${number})
    if(NOT "#include \"${block}.inc\"" IN_LIST included)
      message(SEND_ERROR "No file in tests/manual includes ${block}.inc, a block of ${page}")
    endif()
    set(path ${PROJECT_BINARY_DIR}/generated/${block})
    file(CONFIGURE OUTPUT ${path}.inc CONTENT "@code@\n" @ONLY)
    file(CONFIGURE OUTPUT ${path}.text CONTENT "R\"embedded(@code@)embedded\"\n" @ONLY)
  endwhile()
endforeach()
