#pragma once

#include <atomic>
#include <memory>

#include "actor/actor.hpp"
#include "device/journal/journal.hpp"
#include "device/kernels.hpp"
#include "device/memory.hpp"
#include "device/reclaimable.hpp"
#include "device/supervisor.hpp"
#include "device/telemetry.hpp"
#include "os/forks.hpp"

namespace outlive::detail {

// All of one device on the caller's side. Its buffers, kernels and futures keep it in memory, but
// only Device handles keep it open. Any thread may call.
class Runtime final : public Driver, public std::enable_shared_from_this<Runtime> {
 public:
  // `options` are complete. With a fork server, the workers are its children.
  Runtime(DeviceInfo info, DeviceOptions options, std::shared_ptr<ForkServer> fork_server = {});

  // Returns when the first worker serves, or throws.
  void start();
  void close();

  // By a forked child, where nothing of it may be used.
  bool inherited() const { return owner_process_.has_forked(); }
  void refuse_if_inherited() const;

  const DeviceInfo& info() const override { return info_; }
  void assist(const StateBase& state, Clock::time_point limit) override;
  void attend() override;
  void post(std::function<void()> continuation) override;

  const DeviceOptions& options() const { return options_; }
  Inventory& inventory() { return inventory_; }
  Kernels& kernels() { return kernels_; }
  Monitor& monitor() { return monitor_; }
  Supervisor& supervisor() { return supervisor_; }
  Telemetry& telemetry() { return telemetry_; }
  std::array<std::uint64_t, opcode_count> served() const { return scheduler_.tally().served; }
  std::uint64_t jobs_ended() const { return concluded_; }
  void flush_journal();
  Future<jit::Kernel> compile(const jit::Source& source);
  Load load();
  std::vector<ManifestEntry> manifest();

  // Uninitialised. If there is no room, it waits for submitted jobs to let go of theirs.
  std::shared_ptr<Block> allocate(Placement placement, std::int64_t bytes,
                                  const Origin& origin = {});
  View allocate(Placement placement, DType dtype, const Shape& shape, const Origin& origin = {});
  PinnedMemory pin(Placement placement, DType dtype, const Shape& shape);
  std::byte* host_address(const Allocation& pinned) const { return memory_.host_address(pinned); }
  void trim();
  ReclaimableSet& reclaimables() { return reclaimables_; }

  // What the check of plan/tensor_core_check.hpp found, once it has run.
  std::atomic<std::optional<bool>>& tensor_cores_passed() { return tensor_cores_passed_; }

  // Where a worker in this process has a managed view.
  std::byte* managed_address(const View& view);

  // Where a view of device memory starts, in a new mapping of its slab that also holds the view.
  std::shared_ptr<void> map(const View& view);

  // For a call that makes a buffer's first contents, and has no future to fail.
  void throw_if_cooling_down() const { scheduler_.throw_if_cooling_down(); }

  // These throw the caller's mistake.
  void require_own(const char* operation, const View& view) const;
  void require_own(const char* operation, const Program& program) const;

  // Has the workers load what the program needs.
  void expect(const Program& program);

  // These take `work` unless they throw or, in the second case, the queue is full.
  Future<void> submit(WorkPointer& work, const SubmitOptions& options = {});
  std::optional<Future<void>> try_submit(WorkPointer& work, const SubmitOptions& options);

  // A job of one command, which may be an internal one.
  Future<void> run(const auto& command) {
    auto work = std::make_unique<Work>();
    record(work->program, command);
    return submit(work);
  }

 private:
  void check(const Work& work, const SubmitOptions& options) const;
  Future<void> prepare(Work& work, const SubmitOptions& options);
  bool has_journal_room() const { return !journal_ || journal_->has_room(); }
  void await_room(Work& work);
  bool admit(WorkPointer& work);
  void collect();
  bool settle();
  void conclude(Work& work);
  bool make_room(Placement placement, const std::function<bool()>& take);
  bool release_unused(Placement placement);

  template <class Done>
  void spin_until(const Done& done, Clock::time_point limit);

  const OwnerProcess owner_process_;
  const DeviceInfo info_;
  const DeviceOptions options_;
  const Boot boot_;
  Doorbell doorbell_;
  Inventory inventory_{doorbell_};
  Memory memory_{info_, options_, inventory_};
  ReclaimableSet reclaimables_;
  Scheduler scheduler_;
  Telemetry telemetry_{*this, options_};
  Monitor monitor_{*this, [this](const Health& health) { telemetry_.changed(health); }};
  std::optional<Journal> journal_;
  Kernels kernels_;
  std::recursive_mutex settling_;  // After a close, continuations run within it.
  Outcomes spent_outcomes_;        // Empty, and kept for its capacity.
  std::atomic<std::uint64_t> submitted_{0};
  std::atomic<std::uint64_t> concluded_{0};
  std::atomic<bool> closed_{false};
  std::atomic<std::optional<bool>> tensor_cores_passed_;

  // The supervisor posts to these and may never block. What waits in them is bounded by the
  // continuations that the caller has made, and by the pinned pool.
  Actor completion_{"outlive-then", Actor::unbounded};
  Actor copier_{"outlive-copy", Actor::unbounded};

  Supervisor supervisor_;
};

// The runtime that owns a valid `view`.
Runtime& runtime_of(const View& view);

}  // namespace outlive::detail
