#include "command/fft.hpp"

#include <cufftXt.h>

#include "backend/cuda/capture_gate.hpp"
#include "backend/cuda/kernels/fft.hpp"
#include "backend/cuda/staging.hpp"
#include "backend/plan_cache.hpp"
#include "core/format.hpp"
#include "core/layout.hpp"

namespace outlive::detail::cuda {
namespace {

struct Cufft {
  SharedLibrary library = toolkit_library(Toolkit::cufft);
  OUTLIVE_IMPORT(cufftCreate);
  OUTLIVE_IMPORT(cufftDestroy);
  OUTLIVE_IMPORT(cufftSetAutoAllocation);
  OUTLIVE_IMPORT(cufftSetStream);
  OUTLIVE_IMPORT(cufftSetWorkArea);
  OUTLIVE_IMPORT(cufftXtMakePlanMany);
  OUTLIVE_IMPORT(cufftXtExec);
};

const Cufft& cufft() {
  static const auto& loaded = *new Cufft;  // Threads may outlive static objects.
  return loaded;
}

void check_result(cufftResult result, std::string_view action) {
  if (result == CUFFT_SUCCESS) return;
  const std::string message =
      text("fft: cannot {}: cuFFT returned cufftResult {}", action, static_cast<int>(result));
  switch (result) {
    case CUFFT_ALLOC_FAILED: throw Error(ErrorKind::out_of_memory, message);
    case CUFFT_INVALID_SIZE:
    case CUFFT_NOT_IMPLEMENTED:
    case CUFFT_NOT_SUPPORTED: throw Error(ErrorKind::unsupported, message);
    case CUFFT_INVALID_PLAN: throw BrokenHandle(message);
    default: throw Error(ErrorKind::library_error, message);
  }
}

// Operands are always dense and aligned by the time that a plan sees them. cuFFT does not promise
// that one plan can run on two streams at once.
struct PlanKey {
  const Stream* stream;
  DType from;
  DType to;
  std::int64_t batch;
  Shape lengths;

  bool operator==(const PlanKey&) const = default;
};

class Plan {
 public:
  Plan(const PlanKey& key, CUstream stream) : stream_(stream) {
    std::vector<long long> lengths(key.lengths.begin(), key.lengths.end());
    const DType complex = complex_dtypes.contains(key.to) ? key.to : key.from;
    const CaptureGate alone(CaptureGate::Side::context);  // cuFFT synchronises for some lengths.
    check_result(api_.cufftCreate(&handle_), "create a plan");
    cufftResult result = api_.cufftSetAutoAllocation(handle_, 0);
    if (result == CUFFT_SUCCESS) result = api_.cufftSetStream(handle_, stream_);
    if (result == CUFFT_SUCCESS) {
      result = api_.cufftXtMakePlanMany(handle_, static_cast<int>(lengths.size()), lengths.data(),
                                        nullptr, 1, 0, data_type(key.from), nullptr, 1, 0,
                                        data_type(key.to), key.batch, &workspace_size_,
                                        data_type(complex));
    }
    if (result != CUFFT_SUCCESS) api_.cufftDestroy(handle_);
    check_result(result, text("plan {} transforms of {}", key.batch, key.lengths));
  }
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  ~Plan() {
    await_all_streams();  // Work in flight reads the plan's tables.
    const CaptureGate alone(CaptureGate::Side::context);
    api_.cufftDestroy(handle_);
  }

  void run(const View& from, const View& to, bool inverse) const {
    const Temporary workspace(stream_, workspace_size_);
    if (workspace_size_ > 0)
      check_result(api_.cufftSetWorkArea(handle_, workspace.get()), "set the workspace");
    check_result(api_.cufftXtExec(handle_, address(from), address(to),
                                  inverse ? CUFFT_INVERSE : CUFFT_FORWARD),
                 "run a plan");
  }

 private:
  const Cufft& api_ = cufft();
  CUstream stream_;
  cufftHandle handle_ = 0;
  std::size_t workspace_size_ = 0;
};

class FftActor final : public Serves<FftActor, fft::Forward, fft::Inverse> {
 public:
  explicit FftActor(const Boot& boot)
      : memory_(boot), fix_(boot, own_source("fft.cuh", "fix_transform")) {
    cufft();
  }

  void run(const Transform& transform, const Call& call) {
    if (transform.to.size() == 0) return;
    // Axes of length 1 change nothing, so cuFFT is not shown them. If the last is one, nothing is
    // halved either, and a real signal goes as a complex one.
    const DType complex = transform.spectrum().dtype();
    const bool halved = transform.real() && transform.lengths().back() > 1;
    PlanKey key{&call.stream,
                halved ? transform.from.dtype() : complex,
                halved ? transform.to.dtype() : complex,
                transform.signal().size(),
                {}};
    for (const std::int64_t length : transform.lengths()) {
      key.batch /= length;
      if (length > 1) key.lengths.push_back(length);
    }
    if (key.lengths.empty()) return convert(memory_, call, transform.from, transform.to);
    const Plan& plan = plans_.get(key, [&] {
      call.before_blocking();
      return Plan(key, stream_of(call).handle());
    });

    // Even real data must be aligned like the complex type, and a complex-to-real transform
    // overwrites its input.
    const bool to_real = halved && transform.inverse;
    const std::int64_t alignment = element_size(complex);
    const Staged from(memory_, call, transform.from, Access::read, {key.from, alignment, to_real});
    const Staged to(memory_, call, transform.to, Access::write, {key.to, alignment});
    if (to_real) make_hermitian(from.view(), key, call);
    plan.run(from.view(), to.view(), transform.inverse);
    if (const double scale = transform.scale(); scale != 1) {
      const std::int64_t reals = to.view().size() * (to_real ? 1 : 2);
      fix_.launch(call, reals,
                  FftFix{.data = address(to.view()),
                         .is_double = complex == DType::complex128,
                         .count = reals,
                         .scale = scale});
    }
    to.finish();
  }

 private:
  void make_hermitian(const View& spectrum, const PlanKey& key, const Call& call) {
    const std::size_t rank = key.lengths.size();
    FftFix fix{.data = address(spectrum),
               .is_double = spectrum.dtype() == DType::complex128,
               .rows = rank > 2 ? key.lengths[rank - 3] : 1,
               .columns = rank > 1 ? key.lengths[rank - 2] : 1,
               .length = key.lengths[rank - 1]};
    fix.count = key.batch * fix.rows * fix.columns;
    fix_.launch(call, fix.count, fix);
  }

  MemoryActor memory_;
  OwnKernel fix_;
  PlanCache<PlanKey, Plan> plans_{64};
};

}  // namespace

void load_cufft() { cufft(); }

std::unique_ptr<LibraryActor> start_fft(const Boot& boot) {
  return std::make_unique<FftActor>(boot);
}

}  // namespace outlive::detail::cuda
