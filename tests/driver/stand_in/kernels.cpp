// The stand-in cannot run a cubin. It knows a few kernels by name, and does on the host what one of
// their threads would do. The launch of any other is refused, unless the setting
// `record_launches` has it written down.

#include <chrono>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <span>

#include "backend/cuda/kernels/memory.hpp"
#include "driver/stand_in/memory.hpp"
#include "driver/stand_in/streams.hpp"

namespace stand_in {

// A kernel's parameters, which are laid out like the members of a struct.
// NOLINTNEXTLINE(misc-use-internal-linkage): CUfunc_st, which cuda.h names, refers to it.
class Parameters {
 public:
  explicit Parameters(std::span<const std::byte> bytes) : bytes_(bytes.begin(), bytes.end()) {}

  template <class T>
  T at(std::size_t offset) const {
    T value;
    std::memcpy(&value, &bytes_.at(offset), sizeof value);
    return value;
  }

 private:
  std::vector<std::byte> bytes_;
};

using Body = void (*)(const Parameters&);

namespace {

template <class T>
void write(CUdeviceptr address, T value) {
  std::memcpy(reach(address, sizeof value, Use::write), &value, sizeof value);
}

// Outlive's own kernel for the memory commands.
void move_elements(const Parameters& parameters) {
  using Move = outlive::detail::cuda::Move;
  namespace math = outlive::math;
  const auto move = parameters.at<Move>(0);
  const outlive::detail::Walk& walk = move.walk;
  if (move.kind == Move::Kind::stamp) {
    return write(reinterpret_cast<CUdeviceptr>(walk.to),
                 std::chrono::steady_clock::now().time_since_epoch().count());
  }
  const auto size = static_cast<std::size_t>(std::max(move.size, 1));
  for (long long i = 0; i < walk.count; ++i) {
    auto from = reinterpret_cast<CUdeviceptr>(walk.from);
    auto to = reinterpret_cast<CUdeviceptr>(walk.to);
    for (long long axis = 0, rest = i; axis < walk.rank; rest /= walk.extents[axis++]) {
      from += rest % walk.extents[axis] * walk.from_strides[axis];
      to += rest % walk.extents[axis] * walk.to_strides[axis];
    }
    auto* target = reinterpret_cast<char*>(reach(to, size, Use::write));
    const auto* source = move.kind == Move::Kind::fill
                             ? reinterpret_cast<const char*>(move.pattern)
                             : reinterpret_cast<const char*>(reach(from, size, Use::read));
    if (move.kind == Move::Kind::cast) {
      math::store(move.to, target, math::load(move.from, source));
    } else {
      std::memcpy(target, source, size);
    }
  }
}

// The rest are in tests/support/kernels.cpp.

// It also lasts for as long as the setting `hang` is 1.
void delay(const Parameters& parameters) {
  const auto end =
      std::chrono::steady_clock::now() + std::chrono::microseconds(parameters.at<long long>(0));
  note("delays", 1);
  wait_until([&] { return std::chrono::steady_clock::now() >= end && setting("hang", 0) == 0; });
}

void store(const Parameters& parameters) {
  write(parameters.at<CUdeviceptr>(0), parameters.at<float>(8));
}

void address_of(const Parameters& parameters) {
  write(parameters.at<CUdeviceptr>(8), parameters.at<CUdeviceptr>(0));
}

void count_down(const Parameters& parameters) {
  int& turns =
      *reinterpret_cast<int*>(reach(parameters.at<CUdeviceptr>(0), sizeof(int), Use::write));
  write(parameters.at<CUdeviceptr>(8), --turns > 0);
}

// It ends with the error that the setting `trap` holds.
void trap(const Parameters& /*parameters*/) {
  require(false, static_cast<CUresult>(setting("trap", CUDA_ERROR_LAUNCH_FAILED)));
}

// This one does the worst that a stray kernel could, whatever its parameters.
void scribble(const Parameters& /*parameters*/) {
  overwrite_all_in_reach();
  require(false, CUDA_ERROR_ILLEGAL_ADDRESS);
}

Body body_of(std::string_view symbol) {
  for (const auto& [name, body] : std::map<std::string, Body>{{"move_elements", move_elements},
                                                              {"delay", delay},
                                                              {"store", store},
                                                              {"address_of", address_of},
                                                              {"count_down", count_down},
                                                              {"trap", trap},
                                                              {"scribble", scribble}}) {
    if (symbol.starts_with("_Z" + std::to_string(name.size()) + name)) return body;
  }
  return nullptr;
}

// Adds a line to the record `launches`: the symbol, the sizes, and the arguments in hexadecimal.
void write_down(const std::string& symbol, std::initializer_list<unsigned> sizes,
                std::span<const std::byte> arguments) {
  std::string line = symbol + ' ';
  for (const unsigned size : sizes) line += std::to_string(size) + ' ';
  for (const std::byte each : arguments) {
    for (const int shift : {4, 0}) line += "0123456789abcdef"[static_cast<int>(each) >> shift & 15];
  }
  std::ofstream(machine_directory() + "launches", std::ios::app) << line + '\n';
}

}  // namespace
}  // namespace stand_in

struct CUfunc_st {
  stand_in::Body body;
  std::string symbol;
};

struct CUmod_st {
  std::deque<CUfunc_st> functions;
};

using namespace stand_in;  // NOLINT(google-build-using-namespace)

CUresult cuModuleLoadData(CUmodule* module, const void* /*image*/) {
  return call_in_context([&] { *module = new CUmod_st; });
}

CUresult cuModuleUnload(CUmodule module) {
  return call([&] { delete module; });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* symbol) {
  return call_in_context(
      [&] { *function = &module->functions.emplace_back(CUfunc_st{body_of(symbol), symbol}); });
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int /*value*/) {
  return call_in_context([] {});
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int, std::size_t) {
  return call_in_context([&] { *blocks = 1; });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** /*pointers*/, void** extra) {
  return call_in_context([&] {
    std::span<const std::byte> bytes;
    if (extra != nullptr)
      bytes = {static_cast<const std::byte*>(extra[1]), *static_cast<std::size_t*>(extra[3])};
    if (function->body == nullptr) {
      require(setting("record_launches", 0) == 1, CUDA_ERROR_NOT_SUPPORTED);
      return write_down(function->symbol,
                        {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes}, bytes);
    }
    enqueue(stream, [body = function->body, parameters = Parameters(bytes)] { body(parameters); });
  });
}

// The stand-in runs no clusters, cooperative grids or tensor maps, whatever its attributes say.
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** pointers,
                          void** extra) {
  if (config->numAttrs != 1 ||
      config->attrs->id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
    return CUDA_ERROR_NOT_SUPPORTED;
  return cuLaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ,
                        config->blockDimX, config->blockDimY, config->blockDimZ,
                        config->sharedMemBytes, config->hStream, pointers, extra);
}

CUresult cuOccupancyMaxActiveClusters(int*, CUfunction, const CUlaunchConfig*) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*,
                                const cuuint64_t*, const cuuint64_t*, const cuuint32_t*,
                                const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
