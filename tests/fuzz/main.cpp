// One program for all readers, of which OUTLIVE_FUZZ names one. It starts no worker, so nothing
// here compiles or runs a kernel.

#include "fuzz/files.hpp"
#include "fuzz/journal.hpp"
#include "fuzz/model.hpp"
#include "fuzz/replies.hpp"
#include "os/process.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace ol = outlive;
  static const auto read =
      std::map<std::string, void (*)(std::string_view)>{
          {"journal", ol::detail::journal::fuzz_journal},
          {"model", ol::fuzz::fuzz_model},
          {"npy", ol::fuzz::fuzz_npy},
          {"replies", ol::detail::fuzz_replies},
          {"safetensors", ol::fuzz::fuzz_safetensors}}
          .at(ol::detail::environment("OUTLIVE_FUZZ"));
  read({reinterpret_cast<const char*>(data), size});
  return 0;
}
