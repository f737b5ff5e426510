#pragma once

#include <unordered_map>
#include <unordered_set>

#include "device/journal/records.hpp"
#include "device/memory.hpp"
#include "device/work.hpp"

namespace outlive::detail::journal {

// Turns jobs into records. One thread.
class Writer {
 public:
  Writer(JournalSink& sink, const detail::Memory& memory) : sink_(sink), memory_(memory) {}

  void begin(const DeviceInfo& device, const DeviceOptions& options);
  void submitted(const Work& work);
  void ended(Ended result, std::span<const View> downloads);

 private:
  struct Known {
    std::uint64_t id;
    std::weak_ptr<const Allocation> alive;  // It also keeps the address from being used again.
  };

  struct Noted {
    std::uint64_t id;
    bool can_run_again;
  };

  std::uint64_t id_of(const std::shared_ptr<Allocation>& allocation);
  Noted note_commands(const Program& program);
  void write_uploads(const Program& program);
  std::string note_kernels(const Program& program);
  void forget_the_dead(const Program& next);
  std::span<const std::byte> contents(const View& pinned) const;

  JournalSink& sink_;
  const detail::Memory& memory_;
  std::unordered_map<const Allocation*, Known> memories_;
  std::unordered_map<std::string, std::uint64_t> commands_;
  std::unordered_set<std::uint64_t> kernels_;
  std::uint64_t ids_ = 0;
  std::int64_t gathered_ = 0;  // Bytes, since it last forgot.
};

}  // namespace outlive::detail::journal
