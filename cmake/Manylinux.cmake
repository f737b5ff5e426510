# What a wheel needs in order to run on other machines than the one that built it. See scripts/wheel.

# g++ 12 binds one function to a version that the libstdc++ of RHEL 9 lacks.
add_library(outlive_older_libstdcxx OBJECT src/os/manylinux/condition_variable.cpp)
target_link_options(outlive_older_libstdcxx INTERFACE
                    LINKER:--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)
foreach(target outlive outlive-cli outlive-python)
  target_link_libraries(${target} PRIVATE outlive_older_libstdcxx)
endforeach()

# For machines without SQLite. Under a name of its own, it is never taken for the system's.
find_library(OUTLIVE_SQLITE_LIBRARY libsqlite3.so.0 REQUIRED)
find_program(OUTLIVE_PATCHELF patchelf REQUIRED)
set(sqlite ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/outlive/outlive-sqlite.so)
add_custom_command(OUTPUT ${sqlite} DEPENDS ${OUTLIVE_SQLITE_LIBRARY} VERBATIM
                   COMMAND ${OUTLIVE_PATCHELF} --set-soname outlive-sqlite.so --output ${sqlite}
                           ${OUTLIVE_SQLITE_LIBRARY})
add_custom_target(outlive-sqlite ALL DEPENDS ${sqlite})
install(FILES ${sqlite} DESTINATION ${CMAKE_INSTALL_LIBDIR}/outlive)
