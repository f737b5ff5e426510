#include "backend/cpu/strided/kernels.hpp"

#include "backend/strided_arguments.hpp"
#include "toolchain/compiler.hpp"

namespace outlive::detail::cpu {
namespace {

// A loop that has been interpreted for about as long as a compile takes is likely to go on.
constexpr auto longest_interpreted = std::chrono::milliseconds(500);

}  // namespace

// Gathers the launches of one loop.
class StridedKernels::Launches final : public codegen::Launcher {
 public:
  explicit Launches(StridedKernels& kernels) : kernels_(kernels) {}

  Backend backend() const override { return Backend::cpu; }

  View allocate(DType dtype, const Shape& shape) override {
    const auto size = static_cast<std::size_t>(checked_bytes(dtype, shape));
    return view_at(memory_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(size)).get(),
                   dtype, shape);
  }

  void launch(const codegen::StridedKernel& kernel, const codegen::StridedLaunch& launch) override {
    launches_.push_back({&kernels_.compiled(kernel), static_cast<std::uint32_t>(launch.blocks),
                         static_cast<std::uint32_t>(launch.threads), packed_arguments(launch)});
  }

  void run() const {
    for (const auto& [kernel, blocks, threads, arguments] : launches_)
      kernel->run({blocks, 1, 1}, {threads, 1, 1}, arguments);
  }

 private:
  struct Launch {
    Kernel* kernel;
    std::uint32_t blocks;
    std::uint32_t threads;
    std::vector<std::byte> arguments;
  };

  StridedKernels& kernels_;
  std::vector<std::unique_ptr<std::byte[]>> memory_;
  std::vector<Launch> launches_;
};

void StridedKernels::run(const std::string& name, std::int64_t elements,
                         const std::function<void(codegen::Launcher&)>& launch,
                         const std::function<void()>& interpret) {
  std::unique_lock lock(mutex_);
  History& history = histories_[name];
  const bool compiles = history.compiles &&
                        (elements > most_interpreted || history.interpreted > longest_interpreted);
  lock.unlock();
  bool failed = false;
  try {
    if (compiles) return run_compiled(launch);
  } catch (const Error&) {
    failed = true;
  }
  const auto start = Clock::now();
  interpret();
  lock.lock();
  history.interpreted += Clock::now() - start;
  if (failed) history.compiles = false;
}

void StridedKernels::run_compiled(const std::function<void(codegen::Launcher&)>& launch) {
  Launches launches(*this);
  launch(launches);
  launches.run();
}

Kernel& StridedKernels::compiled(const codegen::StridedKernel& kernel) {
  std::unique_lock lock(mutex_);
  auto found = kernels_.find(kernel.name);
  if (found == kernels_.end()) {
    lock.unlock();  // Other streams go on meanwhile.
    const std::atomic<bool> never_abandon{false};
    std::string binary =
        Recipe({.backend = Backend::cpu}, kernel.source(Backend::cpu)).build(cache_, never_abandon);
    lock.lock();
    found = kernels_.try_emplace(kernel.name, std::move(binary)).first;
  }
  found->second.load();
  return found->second;
}

}  // namespace outlive::detail::cpu
