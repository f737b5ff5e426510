#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include <outlive/jit.hpp>

#include "actor/actor.hpp"
#include "command/signature.hpp"
#include "device/inventory.hpp"
#include "toolchain/compiler.hpp"

namespace outlive::detail {

// The caller's half of the jit actor: it compiles, remembers what it compiled, and lists each live
// kernel in the inventory. A fault interrupts none of this. Any thread may call.
class Kernels {
 public:
  // Only a journal needs the sources.
  Kernels(Inventory& inventory, DiskCache disk, bool keeps_sources);

  // `owner` keeps this object alive for the compilation and for the kernel.
  Future<jit::Kernel> compile(const std::shared_ptr<Driver>& owner, const jit::Source& source);

  // Kernels of Outlive's own that stay loaded until `stop`. An unknown name gives an empty one.
  void keep(const std::string& name, const jit::Kernel& kernel);
  jit::Kernel kept(const std::string& name);

  // Fails the compilations that are unfinished.
  void stop();

 private:
  struct Remembered {
    std::shared_ptr<const std::string> binary;
    std::weak_ptr<const CompiledKernel> kernel;
  };

  jit::Kernel recall(const std::shared_ptr<Driver>& owner, const Recipe& recipe);
  jit::Kernel install(const std::shared_ptr<Driver>& owner, const Recipe& recipe,
                      const std::shared_ptr<const std::string>& binary);

  Inventory& inventory_;
  DiskCache disk_;
  bool keeps_sources_;
  std::mutex mutex_;
  std::unordered_map<std::string, Remembered> memory_;
  std::unordered_map<std::string, jit::Kernel> kept_;
  std::deque<const std::string*> oldest_first_;
  std::size_t remembered_bytes_ = 0;
  std::atomic<bool> stopping_{false};
  Actor compilers_;
};

}  // namespace outlive::detail
