#include "toolchain/compiler.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>

#include "core/format.hpp"
#include "os/process.hpp"
#include "os/waiting.hpp"

namespace outlive::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* signature_prelude =
#include "embedded/toolchain/prelude/signature.cuh.inc"
    ;
constexpr const char* cpu_prelude =
#include "embedded/toolchain/prelude/cpu.cuh.inc"
    ;

constexpr std::size_t max_source_bytes = std::size_t{64} << 20;
constexpr std::size_t max_log_bytes = 16 << 10;

// The name is written into generated code, so it may hold nothing that could end an expression.
void check_name(const std::string& name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_:<>, *-").find(static_cast<char>(c)) != std::string::npos;
  };
  if (name.empty() || !std::ranges::all_of(name, allowed)) {
    refuse("compile: the name must be that of a C++ function, as in ops::scale<float>, not \"{}\"",
           name);
  }
}

void check_header_name(const std::string& name) {
  const fs::path path(name);
  if (!path.has_filename() || !path.is_relative() || name.starts_with("outlive-") ||
      name.find('\0') != std::string::npos ||
      std::ranges::any_of(path, [](const fs::path& part) { return part == ".." || part == "."; })) {
    refuse("compile: a header's name must be a plain relative path, not \"{}\"", name);
  }
}

std::string checked_text(std::string_view code, const std::string& title) {
  if (code.size() > max_source_bytes) {
    refuse("compile: {} passes the limit of {}", title, byte_count(max_source_bytes));
  }
  if (code.find('\0') != std::string_view::npos) {
    refuse("compile: {} holds a NUL byte; it must be UTF-8 text", title);
  }
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (code.starts_with(byte_order_mark)) code.remove_prefix(byte_order_mark.size());
  return std::string(code);
}

bool has_option(const jit::Source& source, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(source.options, [&](const std::string& option) {
    return std::ranges::any_of(prefixes, [&](auto prefix) { return option.starts_with(prefix); });
  });
}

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

std::string cpu_compiler() {
  const std::string chosen = environment("OUTLIVE_CXX");
  return chosen.empty() ? "c++" : chosen;
}

Recipe::Recipe(const DeviceInfo& device, jit::Source source)
    : backend_(device.backend), source_(std::move(source)) {
  check_name(source_.name);
  for (const auto& [name, code] : source_.headers) {
    check_header_name(name);
    files_[name] = checked_text(code, "the header " + name);
  }
  const bool on_cpu = backend_ == Backend::cpu;
  std::string& unit = files_[main_file];
  unit = text("{}{}#line 1 \"source\"\n{}\n\n#line 1 \"name\"\n", signature_prelude,
              on_cpu ? cpu_prelude : "", checked_text(source_.code, "the code"));
  unit += text(
      "extern \"C\" {{ __device__ outlive_prelude::Signature<decltype(&{})> outlive_signature; "
      "}}\n",
      source_.name);

  if (on_cpu) {
    unit += text(
        "extern \"C\" void {0}(const unsigned* outlive_grid, const unsigned* outlive_block, const "
        "char* outlive_arguments, size_t outlive_first, size_t outlive_last) {{ "
        "outlive_prelude::run<(&{1})>(&{1}, outlive_grid, outlive_block, outlive_arguments, "
        "outlive_first, outlive_last); }}\n",
        cpu_entry_symbol, source_.name);
    // Semantic interposition would keep the kernel from being inlined into its loop.
    arguments_ = {cpu_compiler(),
                  "-std=c++20",
                  "-O2",
                  "-fPIC",
                  "-fno-semantic-interposition",
                  "-shared",
                  "-Wl,--no-undefined",
                  "-I.",
                  "-o",
                  output_file,
                  "-xc++",
                  main_file,
                  "-xnone"};
  } else {
    // NVRTC's own cache would start the driver, which takes longer than most compiles.
    arguments_ = {std::string(nvrtc_flag), source_.name, "--no-cache", "-I."};
    if (!has_option(source_, {"-std", "--std"})) arguments_.emplace_back("-std=c++20");
    if (!has_option(source_, {"-arch", "--gpu-architecture"})) {
      const auto [major, minor] = device.compute_capability;
      arguments_.push_back(text("-arch=sm_{}{}{}", major, minor, major >= 9 ? "a" : ""));
    }
  }
  arguments_.insert(arguments_.end(), source_.options.begin(), source_.options.end());

  if (has_option(source_, {"-I", "-i", "--include", "--pre-include", "@"})) return;
  key_ = text("outlive {} {}\n", OUTLIVE_VERSION, OUTLIVE_TOOLCHAIN);
  const auto add = [&](const std::string& part) { key_ += text("{}:{}\n", part.size(), part); };
  add(std::to_string(arguments_.size()));
  std::ranges::for_each(arguments_, add);
  for (const auto& [name, code] : files_) {
    add(name);
    add(code);
  }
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
  nap_until([&] { return compiler.reap() || abandon; }, after(source_.time_limit));
  if (!compiler.reap()) {
    compiler.kill();
    nap_until([&] { return compiler.reap(); }, after(std::chrono::seconds(1)));
    if (abandon) raise(ErrorKind::closed, "compile of {}: the device was closed", source_.name);
    raise(ErrorKind::compile_error, "compile of {}: it passed its time limit of {} ms",
          source_.name, source_.time_limit.count());
  }
  const File output(
      ::open(text("{}/{}", scratch.path(), output_file).c_str(), O_RDONLY | O_CLOEXEC));
  if (compiler.failed() || !output) {
    raise(ErrorKind::compile_error, "compile of {}: the compiler {}\n{}", source_.name,
          compiler.ending(), log.read_all().substr(0, max_log_bytes));
  }
  if (backend_ == Backend::cuda) return output.read_all();
  return std::string(cpu_entry_symbol) + '\0' + output.read_all();
}

}  // namespace outlive::detail
