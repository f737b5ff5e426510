#include "toolchain/compiler.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "core/format.hpp"
#include "os/process.hpp"
#include "toolchain/architecture.hpp"

namespace outlive::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* signature_prelude =
#include "embedded/toolchain/prelude/signature.cuh.inc"
    ;
constexpr const char* cpu_prelude =
#include "embedded/toolchain/prelude/cpu.cuh.inc"
    ;
constexpr std::pair<std::string_view, std::string_view> device_headers[] = {
#include "embedded/device_headers.inc"
};

// Of a Binary and of its file on disk. Builds of one version share a cache, so a change to either
// needs a new number, under which what was stored before is a miss.
constexpr int cache_form = 1;

constexpr std::size_t max_source_bytes = std::size_t{64} << 20;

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

void check_size(std::string_view code, const std::string& title) {
  if (code.size() > max_source_bytes) {
    refuse("compile: {} passes the limit of {}", title, byte_count(max_source_bytes));
  }
}

std::string checked_text(std::string_view code, const std::string& title) {
  check_size(code, title);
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

// Whether the code includes a file by an absolute path, by `..`, or by a macro, which could be
// either.
bool includes_by_path(std::string_view code) {
  for (std::size_t at = code.find('#'); at != std::string_view::npos; at = code.find('#', at + 1)) {
    std::string_view line = code.substr(at + 1, code.find('\n', at) - at - 1);
    const auto skip_blanks = [&] {
      line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t")));
    };
    skip_blanks();
    constexpr std::string_view directive = "include";
    if (!line.starts_with(directive)) continue;
    line.remove_prefix(directive.size());
    skip_blanks();
    if (!line.starts_with('"') && !line.starts_with('<')) return true;
    const std::string_view path = line.substr(1, line.find_first_of("\">", 1) - 1);
    if (path.starts_with('/') || path.find("..") != std::string_view::npos) return true;
  }
  return false;
}

// Such files may change, and the cache's key cannot see that.
bool names_files(const jit::Source& source) {
  const auto includes = [](const auto& header) { return includes_by_path(header.second); };
  return has_option(source, {"-I", "-i", "-L", "--include", "--pre-include", "@", "/"}) ||
         (source.format == jit::Format::cpp &&
          (includes_by_path(source.code) || std::ranges::any_of(source.headers, includes)));
}

// Only where they may be included, since they make the key longer.
void add_device_headers(std::map<std::string, std::string>& files, bool always) {
  const auto includes = [](const auto& file) {
    return file.second.find("outlive/hopper") != std::string::npos;
  };
  if (!always && std::ranges::none_of(files, includes)) return;
  for (const auto& [path, code] : device_headers) {
    files.emplace(path.substr(path.find("outlive/")), code);
  }
}

void add_architecture(std::vector<std::string>& arguments, const jit::Source& source,
                      const DeviceInfo& device) {
  if (has_option(source, {"-arch", "--gpu-architecture"})) return;
  const auto [major, minor] = device.compute_capability;
  arguments.push_back(text("{}{}", card_option, 10 * major + minor));
}

}  // namespace

std::string cpu_compiler() {
  const std::string chosen = environment("OUTLIVE_CXX");
  return chosen.empty() ? "c++" : chosen;
}

Recipe::Recipe(const DeviceInfo& device, jit::Source source)
    : backend_(device.backend), source_(std::move(source)) {
  check_name(source_.name);
  if (backend_ == Backend::cuda) {
    arguments_ = {std::string(nvrtc_flag), source_.name,
                  std::to_string(static_cast<int>(source_.format))};
  }
  if (source_.format == jit::Format::cpp) {
    prepare_source(device);
  } else {
    prepare_image(device);
  }
  arguments_.insert(arguments_.end(), source_.options.begin(), source_.options.end());

  if (names_files(source_)) return;
  const auto [major, minor] = device.compute_capability;
  key_ = text("outlive {} form {} {} {}.{}\n", OUTLIVE_VERSION, cache_form, OUTLIVE_TOOLCHAIN,
              major, minor);
  const auto add = [&](const std::string& part) { key_ += text("{}:{}\n", part.size(), part); };
  add(std::to_string(arguments_.size()));
  std::ranges::for_each(arguments_, add);
  for (const auto& [name, code] : files_) {
    add(name);
    add(code);
  }
}

void Recipe::prepare_source(const DeviceInfo& device) {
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
  add_device_headers(files_, names_files(source_));

  if (on_cpu) {
    unit += text(
        "extern \"C\" [[gnu::visibility(\"default\")]] void {0}(const unsigned* outlive_grid, "
        "const unsigned* outlive_block, const char* outlive_arguments, size_t outlive_first, "
        "size_t outlive_last) {{ "
        "outlive_prelude::run<(&{1})>(&{1}, outlive_grid, outlive_block, outlive_arguments, "
        "outlive_first, outlive_last); }}\n",
        cpu_entry_symbol, source_.name);
    // With names that are visible, the loader would give all kernels one copy of a template's
    // statics, and the kernel could not be inlined into its loop.
    arguments_ = {cpu_compiler(),
                  "-std=c++20",
                  "-O2",
                  "-fPIC",
                  "-fvisibility=hidden",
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
    arguments_.insert(arguments_.end(), {"--no-cache", "-I."});
    if (!has_option(source_, {"-std", "--std"})) arguments_.emplace_back("-std=c++20");
    add_architecture(arguments_, source_, device);
  }
}

void Recipe::prepare_image(const DeviceInfo& device) {
  if (source_.format > jit::Format::cubin) {
    refuse("compile: {} is not a format", static_cast<int>(source_.format));
  }
  const bool is_ptx = source_.format == jit::Format::ptx;
  const char* title = is_ptx ? "PTX" : "a cubin";
  if (backend_ == Backend::cpu) {
    raise(ErrorKind::unsupported, "compile of {}: the cpu backend cannot run {}", source_.name,
          title);
  }
  if (!source_.headers.empty()) refuse("compile: {} takes no headers", title);
  if (is_ptx) {
    // NVRTC counts the final NUL in the size of its PTX, so many a file ends in one.
    const std::string_view code = source_.code;
    files_[main_file] = checked_text(code.substr(0, code.find_last_not_of('\0') + 1), "the PTX");
    arguments_.emplace_back("-no-cache");
    add_architecture(arguments_, source_, device);
  } else {
    if (!source_.options.empty()) refuse("compile: a cubin takes no options");
    check_size(source_.code, "the cubin");
    files_[main_file] = source_.code;
    arguments_.push_back(std::to_string(device.ordinal));
  }
}

}  // namespace outlive::detail
