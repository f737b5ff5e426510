# Only the target `fuzzer` builds anything here.

# It tells clang-tidy how to read the source.
add_library(outlive_fuzz_main OBJECT EXCLUDE_FROM_ALL main.cpp)
target_include_directories(outlive_fuzz_main PRIVATE ..)
target_link_libraries(outlive_fuzz_main PRIVATE outlive_objects)

# clang builds only the code that handles an input. The rest comes from the ordinary build.
set(sources
  autodiff/tensor command/channel command/finding command/own_results command/program core/dtype
  core/layout core/quoting core/region core/view device/backlog device/flight device/job
  device/journal/records device/ordering device/pool device/recovery device/scheduler
  device/validity device/worker_link io/checksums io/npy io/other_formats io/safetensors io/shards
  llm/models/architecture llm/models/config llm/models/gpt2 llm/models/llama llm/models/rotary
  llm/models/trace llm/models/weights os/socket os/whole_file service/replay service/restore)
list(TRANSFORM sources PREPEND src/)
add_library(outlive_archive STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:outlive_objects>)

set(OUTLIVE_CLANG clang++ CACHE STRING "The fuzzer's compiler")
set(clang ${OUTLIVE_CLANG} -fsanitize=address,undefined,fuzzer -fno-sanitize-recover=all)
set(root ${PROJECT_SOURCE_DIR})
foreach(source IN LISTS sources ITEMS tests/fuzz/main)
  string(MAKE_C_IDENTIFIER ${source} name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  list(APPEND objects ${object})
  add_custom_command(OUTPUT ${object} DEPENDS ${root}/${source}.cpp DEPFILE ${name}.d
    COMMAND ${clang} -std=c++20 -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -MD
            "-D$<JOIN:$<TARGET_PROPERTY:outlive_fuzz_main,COMPILE_DEFINITIONS>,;-D>"
            -I${root}/include -I${root}/src -I${root}/tests -c ${root}/${source}.cpp -o ${object}
    COMMAND_EXPAND_LISTS VERBATIM)
endforeach()
# An object of the ordinary build holds a whole folder, so it defines these functions again. The first counts.
add_custom_command(OUTPUT outlive-fuzz DEPENDS ${objects} outlive_archive VERBATIM
  COMMAND ${clang} ${objects} $<TARGET_FILE:outlive_archive> -lz -Wl,--allow-multiple-definition -o outlive-fuzz)
add_custom_target(fuzzer DEPENDS outlive-fuzz)
