#pragma once

#include <memory>
#include <optional>

#include <outlive/job.hpp>

#include "command/own_results.hpp"
#include "device/block.hpp"

namespace outlive::detail {

// Why a job failed, and what readers of its outputs are told. A chain of dependent jobs passes one
// `for_readers` along, so each names the first cause.
struct Failure {
  explicit Failure(const Error& cause);
  Failure(Error own, std::shared_ptr<const Error> passed_on)
      : error(std::move(own)), for_readers(std::move(passed_on)) {}

  Error error;
  std::shared_ptr<const Error> for_readers;
};

// Knows, to the byte, which contents can be trusted. While nothing has failed, every block's damage
// is empty and this costs nothing. Under the scheduler's lock.
class Validity {
 public:
  struct BadRead {
    const Block* block;
    Failure failure;
  };

  // The first read of bytes that are damaged, and that the program does not overwrite before.
  std::optional<BadRead> check(const Program& program);

  // The program ran, or it did not and `cause` is why.
  void heal_outputs(const Program& program);
  void damage_outputs(const Program& program, const std::shared_ptr<const Error>& cause);

  // A worker was lost: all that is not sealed is stale, which each block finds when next used.
  // Returns what readers are told.
  std::shared_ptr<const Error> lose_contents(const Error& cause);

  // After a hardware error, sealed memory is stale in the same way.
  void lose_sealed_contents(const Error& cause);

 private:
  // How often a kind of memory has been lost, and what its readers are told of the last time.
  struct Losses {
    std::uint64_t generation = 0;
    std::shared_ptr<const Error> stale;
  };

  Damage& damage_of(Block& block);

  Losses ordinary_;
  Losses sealed_;
};

}  // namespace outlive::detail
