#include "backend/cpu/strided/kernels.hpp"

#include "backend/strided_arguments.hpp"
#include "toolchain/compiler.hpp"

namespace outlive::detail::cpu {
namespace {

// A loop that has been interpreted for about as long as a compile takes is likely to go on.
constexpr auto longest_interpreted = std::chrono::milliseconds(500);

// Interpreting so many elements takes about as long too.
constexpr std::int64_t most_interpreted_under_limit = 1 << 22;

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
    steps_.push_back({kernels_.compiled(kernel), static_cast<std::uint32_t>(launch.blocks),
                      static_cast<std::uint32_t>(launch.threads), packed_arguments(launch)});
  }

  bool run(bool wait) const {
    for (const Step& step : steps_) {
      if (!wait && step.kernel.wait_for(Clock::duration::zero()) != std::future_status::ready)
        return false;
      step.kernel.get()->load();
    }
    for (const auto& [kernel, blocks, threads, arguments] : steps_)
      kernel.get()->run({blocks, 1, 1}, {threads, 1, 1}, arguments);
    return true;
  }

 private:
  struct Step {
    Compiled kernel;
    std::uint32_t blocks;
    std::uint32_t threads;
    std::vector<std::byte> arguments;
  };

  StridedKernels& kernels_;
  std::vector<std::unique_ptr<std::byte[]>> memory_;
  std::vector<Step> steps_;
};

void StridedKernels::run(const std::string& name, std::int64_t elements, bool limited,
                         const Launch& launch, const std::function<void()>& interpret) {
  std::unique_lock lock(mutex_);
  Clock::duration& interpreted = interpreted_[name];
  const bool compiles = elements > most_interpreted || interpreted > longest_interpreted;
  lock.unlock();
  try {
    if (compiles && run_compiled(launch, !limited || elements > most_interpreted_under_limit))
      return;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): no compiler works, so it interprets.
  }
  const auto start = Clock::now();
  interpret();
  lock.lock();
  interpreted += Clock::now() - start;
}

bool StridedKernels::run_compiled(const Launch& launch, bool wait) {
  Launches launches(*this);
  launch(launches);
  return launches.run(wait);
}

StridedKernels::Compiled StridedKernels::compiled(const codegen::StridedKernel& kernel) {
  const std::scoped_lock lock(mutex_);
  Compiled& known = kernels_[kernel.name];
  if (!known.valid()) {
    const Recipe recipe({.backend = Backend::cpu}, kernel.source(Backend::cpu));
    known = std::async(std::launch::async, [this, recipe] {
      return std::make_unique<Kernel>(recipe.build(cache_, closing_));
    });
  }
  return known;
}

}  // namespace outlive::detail::cpu
