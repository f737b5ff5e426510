// How a recipe is carried out.

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "core/format.hpp"
#include "os/process.hpp"
#include "os/waiting.hpp"
#include "toolchain/compiler.hpp"

namespace outlive::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_log_bytes = 16 << 10;

class ScratchDirectory {
 public:
  ScratchDirectory() {
    const std::string parent = environment("TMPDIR");
    path_ = (parent.empty() ? "/tmp" : parent) + "/outlive-XXXXXX";
    if (::mkdtemp(path_.data()) == nullptr) raise_errno("create a directory like " + path_);
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

  void write(const std::string& name, const std::string& content) const {
    const fs::path path = fs::path(path_) / name;
    std::error_code ignored;
    fs::create_directories(path.parent_path(), ignored);
    if (!(std::ofstream(path) << content << std::flush)) raise_errno("write " + path.string());
  }

 private:
  std::string path_;
};

}  // namespace

Binary::Binary(std::string_view bytes) : symbol(bytes.substr(0, bytes.find('\0'))) {
  bytes.remove_prefix(symbol.size() + 1);
  ptx = bytes.substr(0, bytes.find('\0'));
  image = bytes.substr(ptx.size() + 1);
}

std::string Binary::join(std::string_view symbol, std::string_view ptx, std::string_view image) {
  return text("{1}{0}{2}{0}{3}", '\0', symbol, ptx, image);
}

std::string Recipe::build(const DiskCache& cache, const std::atomic<bool>& abandon) const {
  if (key_.empty()) return run_compiler(abandon);
  if (auto found = cache.find(key_)) return std::move(*found);
  std::string binary = run_compiler(abandon);
  cache.store(key_, binary);
  return binary;
}

std::string Recipe::run_compiler(const std::atomic<bool>& abandon) const {
  const ScratchDirectory scratch;
  for (const auto& [name, code] : files_) scratch.write(name, code);
  std::vector<std::string> command = arguments_;
  if (backend_ == Backend::cuda) command.insert(command.begin(), worker_executable());

  const File log = File::in_memory("outlive-log", 0);
  Process compiler(command, {{log, STDOUT_FILENO}, {log, STDERR_FILENO}}, scratch.path());
  nap_until([&] { return compiler.reap() || abandon; }, after(source_.timeout));
  if (!compiler.reap()) {
    compiler.kill();
    nap_until([&] { return compiler.reap(); }, after(std::chrono::seconds(1)));
    if (abandon) raise(ErrorKind::closed, "compile of {}: the device was closed", source_.name);
    raise(ErrorKind::compile_error, "compile of {}: it passed its time limit of {} ms",
          source_.name, source_.timeout.count());
  }
  const File output(
      ::open(text("{}/{}", scratch.path(), output_file).c_str(), O_RDONLY | O_CLOEXEC));
  if (compiler.failed() || !output) {
    raise(ErrorKind::compile_error, "compile of {}: the compiler {}\n{}", source_.name,
          compiler.ending(), log.read_all().substr(0, max_log_bytes));
  }
  if (backend_ == Backend::cuda) return output.read_all();
  return Binary::join(cpu_entry_symbol, "", output.read_all());
}

}  // namespace outlive::detail
