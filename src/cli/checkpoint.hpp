#pragma once

// The file of `outlive train`: all that a resumed run or `outlive sample` needs.

#include "cli/character_model.hpp"

namespace outlive::cli {

struct Checkpoint {
  const Architecture* architecture = nullptr;
  std::u32string vocabulary{};
  std::uint64_t seed = 0;
  std::uint64_t text_checksum = 0;
  Parameters parameters{};
};

Checkpoint read_checkpoint(const std::string& path);
void write_checkpoint(const std::string& path, const Checkpoint& checkpoint);

// Those that `network` has, of a checkpoint that was read from `path`.
Parameters parameters_for(const Network& network, const Checkpoint& checkpoint,
                          const std::string& path);

// The CRC-32 of all tensors, in the order of their names, as eight hex digits.
std::string digest_of(const Parameters& parameters);

}  // namespace outlive::cli
