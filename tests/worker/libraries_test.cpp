#include "worker/libraries.hpp"

#include <gmock/gmock.h>

#include "backend/cpu/stream.hpp"
#include "support/errors.hpp"

namespace outlive::detail {
namespace {

using test::throws;

class Flaky final : public LibraryActor {
 public:
  explicit Flaky(const bool& broken) : broken_(broken) {}

  void issue(Opcode opcode, Reader /*fields*/, const Call& /*call*/) override {
    if (broken_ && opcode == Opcode::gemm) throw BrokenHandle("bad handle");
  }

 private:
  const bool& broken_;
};

class LibraryActors : public testing::Test {
 protected:
  void issue(Opcode opcode) { libraries.issue(opcode, Reader({}), {stream, {}}); }

  bool broken = false;
  std::vector<Library> started;
  std::vector<LibraryStatus> heard;
  std::vector<cpu::Event> events;
  cpu::ThreadStream stream{events};
  Libraries libraries{
      [this](Library library) {
        started.push_back(library);
        return std::make_unique<Flaky>(broken);
      },
      [this](Library, const LibraryState& state) { heard.push_back(state.status); }};
};

TEST_F(LibraryActors, OneWhoseHandleBreaksIsRestartedAlone) {
  for (const Library library : {Library::memory, Library::blas, Library::blas})
    libraries.start(library);
  broken = true;
  EXPECT_TRUE(throws([&] { issue(Opcode::gemm); }, ErrorKind::library_error, {"bad handle"}));
  broken = false;
  issue(Opcode::gemm);
  EXPECT_THAT(started, testing::ElementsAre(Library::memory, Library::blas, Library::blas));
}

TEST_F(LibraryActors, OneThatKeepsBreakingIsPoisonedAndTheRestServeOn) {
  libraries.start(Library::memory);
  libraries.start(Library::blas);
  broken = true;
  for (int i = 0; i < 4; ++i)
    EXPECT_TRUE(throws([&] { issue(Opcode::gemm); }, ErrorKind::library_error));
  EXPECT_EQ(heard.back(), LibraryStatus::poisoned);
  EXPECT_TRUE(throws([&] { issue(Opcode::gemm); }, ErrorKind::unavailable,
                     {"blas", "poisoned", "bad handle"}));
  issue(Opcode::fill);
}

}  // namespace
}  // namespace outlive::detail
