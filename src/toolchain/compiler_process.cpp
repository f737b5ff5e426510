// How a recipe is carried out.

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "core/format.hpp"
#include "os/process.hpp"
#include "os/waiting.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/cuda_compiler.hpp"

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

// What the processes of one compile have in common.
struct Compilation {
  // Runs `command` among `files`, and returns the `output_file` that it leaves.
  std::string run(const std::vector<std::string>& command,
                  const std::map<std::string, std::string>& files) const {
    const ScratchDirectory scratch;
    for (const auto& [path, code] : files) scratch.write(path, code);
    const File log = File::in_memory("outlive-log", 0);
    Process compiler(command, {{log, STDOUT_FILENO}, {log, STDERR_FILENO}}, scratch.path());
    nap_until([&] { return compiler.reap() || abandon; }, after(timeout));
    if (!compiler.reap()) {
      compiler.kill();
      nap_until([&] { return compiler.reap(); }, after(std::chrono::seconds(1)));
      if (abandon) raise(ErrorKind::closed, "compile of {}: the device was closed", name);
      raise(ErrorKind::compile_error, "compile of {}: it passed its time limit of {} ms", name,
            timeout.count());
    }
    const File output(
        ::open(text("{}/{}", scratch.path(), output_file).c_str(), O_RDONLY | O_CLOEXEC));
    if (compiler.failed() || !output) {
      raise(ErrorKind::compile_error, "compile of {}: the compiler {}\n{}", name, compiler.ending(),
            log.read_all().substr(0, max_log_bytes));
    }
    return output.read_all();
  }

  const std::string& name;
  std::chrono::milliseconds timeout;
  const std::atomic<bool>& abandon;
};

struct HostCompiler {
  std::string program;
  std::string search_path;
  std::string identity{};
  std::vector<std::string> options{};  // What only its kind needs.
  const HostCompiler* earlier = nullptr;
};

// A name such as "c++" may stand for another compiler tomorrow, or on the next machine that shares
// the cache. Its predefined macros tell its kind, version and target, and what a wrapper adds. A
// process asks once, and keeps the answers in a list with no lock that a fork could leave held.
const HostCompiler& identify(const std::string& program, Compilation compilation) {
  static std::atomic<const HostCompiler*> latest{nullptr};
  HostCompiler compiler{program, environment("PATH")};
  for (const HostCompiler* known = latest; known != nullptr; known = known->earlier) {
    if (known->program == program && known->search_path == compiler.search_path) return *known;
  }
  // A kernel that is in the cache is found however short its time limit is.
  compilation.timeout = std::max(compilation.timeout, std::chrono::milliseconds(10'000));
  const std::string macros = compilation.run(
      {program, "-dM", "-E", "-xc++", main_file, "-o", output_file}, {{main_file, ""}});
  compiler.identity = text("compiler {:x}", std::hash<std::string>()(macros));
  if (macros.find("#define __clang__ ") != std::string::npos) {
    // Clang would drop a store through a null pointer, which faults under GCC and on a GPU.
    compiler.options = {"-fno-delete-null-pointer-checks"};
  } else {
    // GCC at -O2 would vectorise only loops that leave no remainder. The remainder stays scalar:
    // where GCC 12 vectorises it, it may take an array on the stack as aligned when it is not.
    compiler.options = {"-fvect-cost-model=dynamic", "--param=vect-epilogues-nomask=0"};
  }
  auto* kept = new HostCompiler(std::move(compiler));
  kept->earlier = latest;
  while (!latest.compare_exchange_weak(kept->earlier, kept)) continue;
  return *kept;
}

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
  const Compilation compilation{source_.name, source_.timeout, abandon};
  std::vector<std::string> command = arguments_;
  std::string key = key_;
  if (backend_ == Backend::cuda) {
    command.insert(command.begin(), worker_executable());
    key += cuda_compiler_identity();
  } else {
    const HostCompiler& compiler = identify(command.front(), compilation);
    command.insert(command.begin() + 1, compiler.options.begin(), compiler.options.end());
    key += compiler.identity;
    for (const std::string& option : compiler.options) key += option;
  }
  if (auto found = key_.empty() ? std::nullopt : cache.find(key)) return std::move(*found);
  std::string binary = compilation.run(command, files_);
  if (backend_ == Backend::cpu) binary = Binary::join(cpu_entry_symbol, "", binary);
  if (!key_.empty()) cache.store(key, binary);
  return binary;
}

}  // namespace outlive::detail
