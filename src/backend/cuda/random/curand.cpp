#include "backend/cuda/random/curand.hpp"

#include <curand.h>

#include <optional>

#include "backend/cuda/capture_gate.hpp"
#include "backend/cuda/stream.hpp"
#include "command/random/draw.hpp"
#include "core/format.hpp"

namespace outlive::detail::cuda {
namespace {

struct Curand {
  SharedLibrary library = toolkit_library(Toolkit::curand);
  OUTLIVE_IMPORT(curandCreateGenerator);
  OUTLIVE_IMPORT(curandDestroyGenerator);
  OUTLIVE_IMPORT(curandSetStream);
  OUTLIVE_IMPORT(curandSetGeneratorOrdering);
  OUTLIVE_IMPORT(curandSetPseudoRandomGeneratorSeed);
  OUTLIVE_IMPORT(curandSetQuasiRandomGeneratorDimensions);
  OUTLIVE_IMPORT(curandSetGeneratorOffset);
  OUTLIVE_IMPORT(curandGenerate);
};

const Curand& curand() {
  static const auto& loaded = *new Curand;  // Threads may outlive static objects.
  return loaded;
}

void check_status(curandStatus_t status, std::string_view action) {
  if (status == CURAND_STATUS_SUCCESS) return;
  const std::string message =
      text("curand: cannot {}: cuRAND returned curandStatus {}", action, static_cast<int>(status));
  switch (status) {
    case CURAND_STATUS_ALLOCATION_FAILED: throw Error(ErrorKind::out_of_memory, message);
    case CURAND_STATUS_NOT_INITIALIZED:
    case CURAND_STATUS_INTERNAL_ERROR: throw BrokenHandle(message);
    default: throw Error(ErrorKind::library_error, message);
  }
}

constexpr std::array kinds{CURAND_RNG_PSEUDO_XORWOW, CURAND_RNG_PSEUDO_MRG32K3A,
                           CURAND_RNG_QUASI_SOBOL32, CURAND_RNG_QUASI_SCRAMBLED_SOBOL32};

}  // namespace

void CurandEngines::Destroyer::operator()(curandGenerator_st* generator) const {
  curand().curandDestroyGenerator(generator);
}

void CurandEngines::generate(const random::Curand& command, const View& words, const Call& call) {
  const Curand& api = curand();
  // cuRAND may synchronise the context as it sets up a generator's states.
  std::optional<CaptureGate> alone(CaptureGate::Side::context);
  const auto index = static_cast<std::size_t>(command.engine);
  if (!generators_[index]) {
    curandGenerator_t made = nullptr;
    check_status(api.curandCreateGenerator(&made, kinds[index]), "start");
    generators_[index].reset(made);
  }
  curandGenerator_t generator = generators_[index].get();
  CUstream stream = stream_of(call).handle();
  check_status(api.curandSetStream(generator, stream), "set the stream");
  if (is_sobol(command.engine)) {
    const auto dimensions = static_cast<unsigned>(words.rank() == 2 ? words.shape()[0] : 1);
    check_status(api.curandSetQuasiRandomGeneratorDimensions(generator, dimensions),
                 "set the dimensions");
  } else {
    // The one ordering that cuRAND promises to keep, across its releases and across cards.
    check_status(api.curandSetGeneratorOrdering(generator, CURAND_ORDERING_PSEUDO_LEGACY),
                 "set the ordering");
    check_status(api.curandSetPseudoRandomGeneratorSeed(generator, command.key.seed),
                 "set the seed");
  }
  check_status(api.curandSetGeneratorOffset(generator, command.key.offset), "set the offset");
  check_status(api.curandGenerate(generator, reinterpret_cast<unsigned*>(address(words)),
                                  static_cast<std::size_t>(words.size())),
               "generate");
  alone.reset();
  check(driver().cuStreamSynchronize(stream), "wait for cuRAND");
}

}  // namespace outlive::detail::cuda
