#include "toolchain/cpu_compiler.hpp"

#include <unistd.h>

#include <filesystem>

#include "core/format.hpp"
#include "os/process.hpp"
#include "os/shared_library.hpp"
#include "os/waiting.hpp"
#include "toolchain/compiler.hpp"

namespace outlive::detail {

std::string cpu_compiler_path() {
  const std::string name = cpu_compiler();
  const std::string search = environment("PATH");
  const std::vector<std::string> found =
      name.find('/') != std::string::npos
          ? std::vector{name}
          : copies_in(search.empty() ? "/bin:/usr/bin" : search, name);
  std::error_code ignored;
  for (const std::string& path : found) {
    if (::access(path.c_str(), X_OK) == 0) return std::filesystem::canonical(path, ignored);
  }
  return "";
}

std::string cpu_compiler_version(std::chrono::milliseconds timeout) {
  const File log = File::in_memory("outlive-log", 0);
  Process compiler({cpu_compiler(), "--version"}, {{log, STDOUT_FILENO}, {log, STDERR_FILENO}});
  if (!nap_until([&] { return compiler.reap(); }, after(timeout))) {
    compiler.kill();
    nap_until([&] { return compiler.reap(); }, after(std::chrono::seconds(1)));
    raise(ErrorKind::unavailable, "{} did not answer within {} ms", cpu_compiler(),
          timeout.count());
  }
  if (compiler.failed()) raise(ErrorKind::unavailable, "{} {}", cpu_compiler(), compiler.ending());
  const std::string said = log.read_all();
  return said.substr(0, said.find('\n'));
}

}  // namespace outlive::detail
