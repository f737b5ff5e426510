# It bounds the resident size, which would count the freed memory that AddressSanitizer holds back.
set_tests_properties(Pools.MemoryAndDescriptorsStayFlatOverAMillionCommands/cpu PROPERTIES
                     ENVIRONMENT_MODIFICATION ASAN_OPTIONS=path_list_append:quarantine_size_mb=0)
