#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include <outlive/health.hpp>
#include <outlive/jit.hpp>

#include "toolchain/disk_cache.hpp"

namespace outlive::detail {

// What a worker loads. Its bytes are the symbol, a NUL, the PTX if there is any, a NUL, and then a
// cubin or a shared object.
struct Binary {
  explicit Binary(std::string_view bytes);

  static std::string join(std::string_view symbol, std::string_view ptx, std::string_view image);

  std::string symbol;
  std::string_view ptx;
  std::string_view image;
};

// One compilation. The compiler runs in a process of its own, so one that crashes or hangs costs
// only this recipe.
class Recipe {
 public:
  // Throws the caller's mistakes.
  Recipe(const DeviceInfo& device, jit::Source source);

  const jit::Source& source() const { return source_; }

  // Everything that the result depends on, in this process. On disk, the identity of the
  // compiler is added. Empty if options name files, whose text is unknown.
  const std::string& key() const { return key_; }

  // The bytes of a Binary. Throws `compile_error` with the log, or `closed` once `abandon` is set.
  std::string build(const DiskCache& cache, const std::atomic<bool>& abandon) const;

 private:
  void prepare_source(const DeviceInfo& device);
  void prepare_image(const DeviceInfo& device);

  Backend backend_;
  jit::Source source_;
  std::map<std::string, std::string> files_;
  std::vector<std::string> arguments_;
  std::string key_;
};

// $OUTLIVE_CXX, or else "c++".
std::string cpu_compiler();

// The files of a compiler's working directory.
inline constexpr const char* main_file = "outlive-kernel.cu";
inline constexpr const char* output_file = "outlive-kernel.out";

inline constexpr const char* cpu_entry_symbol = "outlive_run";

// It makes the worker's executable a compiler. A kernel's name follows, then the number of its
// jit::Format, then the options of NVRTC or of nvJitLink or, for a cubin, the device's ordinal.
inline constexpr std::string_view nvrtc_flag = "--nvrtc";

}  // namespace outlive::detail
