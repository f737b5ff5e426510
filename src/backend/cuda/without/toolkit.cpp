// Takes the place of the CUDA backend in a build without the CUDA toolkit.

#include <cstdlib>

#include "backend/nvtx.hpp"
#include "backend/platform.hpp"

namespace outlive::detail {
namespace {

constexpr const char* reason =
    "this build of Outlive was made without the CUDA toolkit; build it again with `cmake "
    "-DOUTLIVE_CUDA=ON -DOUTLIVE_NVIDIA_WHEELS=ALWAYS`";

class AbsentPlatform final : public Platform {
 public:
  LibraryState probe(Library /*library*/) override { return {LibraryStatus::not_compiled, reason}; }
  bool is_compiled() const override { return false; }
  std::vector<DeviceInfo> devices() override { absent(); }
  File allocate(int /*ordinal*/, std::int64_t /*size*/) override { absent(); }
  std::shared_ptr<std::byte> map(int /*ordinal*/, const File& /*memory*/, std::int64_t /*size*/,
                                 Protection /*protection*/) override {
    absent();
  }
  std::unique_ptr<Engine> make_engine(const Channel& /*channel*/) override { absent(); }

 private:
  [[noreturn]] static void absent() { throw Error(ErrorKind::unavailable, reason); }
};

}  // namespace

Platform& cuda_platform() {
  static AbsentPlatform instance;
  return instance;
}

std::uint64_t nvtx::begin(const std::string& /*name*/) { return 0; }
void nvtx::end(std::uint64_t /*range*/) {}
void nvtx::push(const std::string& /*name*/) {}
void nvtx::pop() {}

int run_nvrtc(std::span<const char* const> /*arguments*/) { return EXIT_FAILURE; }

}  // namespace outlive::detail
