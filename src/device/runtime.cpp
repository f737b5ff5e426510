#include "device/runtime.hpp"

#include "backend/platform.hpp"
#include "command/graph/wire.hpp"
#include "core/format.hpp"
#include "core/layout.hpp"
#include "core/numerics.hpp"
#include "device/recycling.hpp"
#include "device/settings.hpp"

namespace outlive::detail {
namespace {

using namespace std::chrono_literals;

// Under steady traffic the queue never drains, so a request that cannot fit has to give up
// sometime.
constexpr int max_waits_for_memory = 8;

void tell_outputs(const Work& failed) {
  for_each_on_device(failed.program, [&](const Operand& operand, const Block& block) {
    if (block.on_failure && writes(operand.access) && !is_inert(operand.opcode))
      block.on_failure(failed.failure->error);
  });
}

std::optional<MpsNeighbours> neighbours_of(const Boot& boot) {
  if (boot.tenancy != Tenancy::mps) return std::nullopt;
  return MpsNeighbours(boot.identity);
}

}  // namespace

Runtime::Runtime(DeviceInfo info, DeviceOptions options, std::shared_ptr<ForkServer> fork_server)
    : info_(std::move(info)),
      options_(std::move(options)),
      boot_(make_boot(options_, info_, fork_server != nullptr)),
      scheduler_(boot_.lanes, static_cast<std::size_t>(options_.queue_limit), doorbell_,
                 neighbours_of(boot_)),
      kernels_(inventory_, DiskCache(boot_.cache_directory.data()), options_.journal != nullptr),
      supervisor_(boot_, {options_, doorbell_, inventory_, scheduler_, monitor_,
                          [this] { return settle(); },
                          [this] { memory_.pool(Placement::device).release_unused(); },
                          [this] {
                            return info_.total_memory -
                                   memory_.pool(Placement::device).statistics().reserved;
                          },
                          std::move(fork_server)}) {
  if (options_.journal) journal_.emplace(memory_, telemetry_, options_);
}

void Runtime::start() {
  completion_.post(become_completion_thread);
  if (journal_) journal_->begin(shared_from_this());
  inventory_.require(boot_.libraries);
  supervisor_.start();
  const Readiness worker = scheduler_.tally().worker;
  for (std::size_t i = 0; i < library_count; ++i) {
    const auto& state = worker.libraries[i];
    if (state && state->status != LibraryStatus::ready)
      throw unavailable(static_cast<Library>(i), *state);
  }
}

void Runtime::close() {
  if (closed_.exchange(true)) return;
  scheduler_.refuse_more(closed_error());
  kernels_.stop();
  std::exception_ptr interruption;  // It cuts the wait short, and the device still closes.
  try {
    nap_interruptibly([&] { return scheduler_.unfinished() == 0; }, after(options_.close_timeout));
  } catch (...) {
    interruption = std::current_exception();
  }
  const Uninterrupted to_the_end;
  supervisor_.stop();
  copier_.stop(never);
  if (journal_) journal_->stop(after(options_.close_timeout));
  completion_.stop(after(1s));
  trim();
  if (interruption) std::rethrow_exception(interruption);
}

void Runtime::refuse_if_inherited() const {
  if (!inherited()) return;
  raise(ErrorKind::closed,
        "{} was opened before this process was forked, and serves only the parent: open a device "
        "in the child, or start the child by spawning",
        info_.name);
}

void Runtime::attend() {
  refuse_if_inherited();
  supervisor_.attend();
}

template <class Done>
void Runtime::spin_until(const Done& done, Clock::time_point limit) {
  const auto start = Clock::now();
  limit = std::min(limit, start + boot_.spin);
  Scheduler::Lookout lookout(scheduler_);
  for (auto now = start; !done() && now < limit; now = Clock::now()) {
    lookout.sees_news() ? collect() : spin_once(now - start);
  }
}

// The waiting thread reads the marks itself, which saves a round trip a hop between threads.
void Runtime::assist(const StateBase& state, Clock::time_point limit) {
  refuse_if_inherited();
  spin_until([&] { return state.ready(); }, limit);
}

void Runtime::post(std::function<void()> continuation) {
  // NOLINTNEXTLINE(bugprone-use-after-move): a message that is refused is not moved from.
  if (!completion_.post(std::move(continuation))) continuation();
}

Future<jit::Kernel> Runtime::compile(const jit::Source& source) {
  return kernels_.compile(shared_from_this(), source);
}

void Runtime::flush_journal() {
  if (!journal_) refuse("flush_journal: this device has no journal");
  journal_->flush();
}

Load Runtime::load() {
  const Scheduler::Tally tally = scheduler_.tally();
  return {.queue_depth = tally.unfinished,
          .in_flight = tally.in_flight,
          .free_memory = supervisor_.free_memory(),
          .total_memory = info_.total_memory,
          .compute_capability = info_.compute_capability,
          .memory = memory_.pool(Placement::device).statistics(),
          .pinned = memory_.pool(Placement::upload).statistics(),
          .bytes_uploaded = tally.bytes_uploaded,
          .bytes_downloaded = tally.bytes_downloaded,
          .managed = memory_.pool(Placement::managed).statistics(),
          .graphs_captured = tally.graphs_captured,
          .graphs_launched = tally.graphs_launched};
}

std::vector<ManifestEntry> Runtime::manifest() {
  Scheduler::Tally tally = scheduler_.tally();
  std::vector<ManifestEntry> entries;
  for (std::size_t i = 0; i < opcode_count; ++i) {
    const auto opcode = static_cast<Opcode>(i);
    const Library library = row(opcode).library;
    auto& state = tally.worker.libraries[static_cast<std::size_t>(library)];
    if (!state) state = platform(info_.backend).probe(library);
    entries.push_back(manifest_entry(info_.backend, opcode, *state));
    entries.back().served = tally.served[i];
  }
  return entries;
}

// Lets go of what is only kept for reuse, the cheapest first, until `take` succeeds.
bool Runtime::make_room(Placement placement, const std::function<bool()>& take) {
  if (journal_) journal_->catch_up();  // It holds the buffers of jobs that it has yet to write.
  if ((journal_ && take()) || (release_unused(placement) && take())) return true;
  const bool on_device = placement == Placement::device || placement == Placement::sealed;
  return on_device && reclaimables_.reclaim() && (take() || (release_unused(placement) && take()));
}

std::shared_ptr<Block> Runtime::allocate(Placement placement, std::int64_t bytes,
                                         const Origin& origin) {
  refuse_if_inherited();
  scheduler_.throw_if_refusing();
  const std::int64_t limit = memory_.pool(placement).limit();
  std::shared_ptr<Block> block;
  const auto take = [&] {
    block = memory_.take(shared_from_this(), placement, bytes, origin);
    return block != nullptr;
  };
  for (int waits = 0; bytes <= limit && waits < max_waits_for_memory; ++waits) {
    const std::uint64_t submitted = submitted_;
    const bool idle = concluded_ >= submitted;
    if (take() || make_room(placement, take)) return block;
    if (idle) break;
    std::uint64_t tried_at = concluded_;
    nap_interruptibly(
        [&] {
          const std::uint64_t concluded = concluded_;
          return concluded >= submitted ||
                 (std::exchange(tried_at, concluded) != concluded && take());
        },
        never);
    if (block) return block;
  }
  const MemoryUse pool = memory_.pool(placement).statistics();
  const std::string message = text(
      "out of {} memory on {}: {} were asked for, with {} in use and {} reserved of a limit of {}",
      on_host(placement)                ? "pinned"
      : placement == Placement::managed ? "managed"
                                        : "device",
      info_.name, byte_count(bytes), byte_count(pool.in_use), byte_count(pool.reserved),
      byte_count(pool.limit));
  telemetry_.ran_out(message);
  throw Error(ErrorKind::out_of_memory, message);
}

View Runtime::allocate(Placement placement, DType dtype, const Shape& shape, const Origin& origin) {
  return dense_view(allocate(placement, checked_bytes(dtype, shape), origin), dtype, shape);
}

PinnedMemory Runtime::pin(Placement placement, DType dtype, const Shape& shape) {
  const auto block = allocate(placement, checked_bytes(dtype, shape));
  return {dense_view(block, dtype, shape), memory_.host_address(*block), &block->uploads};
}

bool Runtime::release_unused(Placement placement) {
  const std::uint64_t version = memory_.pool(placement).trim();
  supervisor_.await_release(version);
  return version != 0;
}

void Runtime::trim() {
  reclaimables_.reclaim();
  release_unused(Placement::device);
  release_unused(Placement::managed);
  release_unused(Placement::upload);
}

void Runtime::require_own(const char* operation, const View& view) const {
  if (!view.valid()) refuse("{}: the view refers to no memory", operation);
  const Runtime& owner = runtime_of(view);
  if (&owner != this) {
    refuse("{}: the view belongs to another Device (a {}) than this one (a {})", operation,
           owner.info().name, info_.name);
  }
}

void Runtime::require_own(const char* operation, const Program& program) const {
  const Driver* owner = program.owner();
  if (owner != nullptr && owner != this) {
    refuse("{}: the job's buffers belong to another Device (a {}) than this one (a {})", operation,
           owner->info().name, info_.name);
  }
}

void Runtime::expect(const Program& program) {
  inventory_.require(program.libraries());
  if (info_.backend != Backend::cpu) inventory_.rehearse(program);
}

void Runtime::check(const Work& work, const SubmitOptions& options) const {
  require_own("submit", work.program);
  if (options.run_limit && *options.run_limit <= 0ns)
    refuse("submit: a run limit must be positive");
  if (is_exact(options.numerics)) {
    for_each_nested(work.program.bytes(), [&](Opcode opcode) {
      if (!is_compound(opcode)) require_numerics(info_.backend, opcode, options.numerics);
    });
  }
}

Future<void> Runtime::prepare(Work& work, const SubmitOptions& options) {
  refuse_if_inherited();
  check(work, options);
  work.options = options;
  work.options.exclusive =
      options.exclusive || work.program.filling() != nullptr || work.program.has_remote_call();
  if (options_.run_limit && !work.is_start_up)
    work.options.run_limit =
        std::min(*options_.run_limit, options.run_limit.value_or(*options_.run_limit));
  work.submitted = Clock::now();
  work.deadline = options.deadline ? after(*options.deadline, work.submitted) : never;
  work.done = std::make_shared<State<void>>(shared_from_this());
  for (const Delivery& delivery : work.deliveries) {
    work.done->on_ready([job = work.done.get(), sink = delivery.sink] {
      if (const auto& error = job->error()) sink->fail(*error);
    });
  }
  expect(work.program);
  if (telemetry_.follows_jobs()) telemetry_.submitted(work);
  return Internals::future(work.done);
}

bool Runtime::admit(WorkPointer& work) {
  count_uploads(work->program, 1);
  if (!(journal_ ? journal_->admit(work, scheduler_) : scheduler_.admit(work))) {
    count_uploads(work->program, -1);
    return false;
  }
  ++submitted_;
  settle();
  return true;
}

Future<void> Runtime::submit(WorkPointer& work, const SubmitOptions& options) {
  Future<void> future = prepare(*work, options);
  if (!has_journal_room()) await_room(*work);
  while (!admit(work)) await_room(*work);
  return future;
}

void Runtime::await_room(Work& work) try {
  nap_interruptibly([&] { return has_journal_room(); }, work.deadline);
  spin_until([&] { return std::cmp_less(scheduler_.unfinished(), options_.queue_limit); },
             work.deadline);
  wait_interruptibly([&](auto end) { return scheduler_.wait_for_room(end); }, work.deadline);
} catch (...) {
  Telemetry::withdrawn(work);
  throw;
}

std::optional<Future<void>> Runtime::try_submit(WorkPointer& work, const SubmitOptions& options) {
  Future<void> future = prepare(*work, options);
  if (has_journal_room() && admit(work)) return future;
  Telemetry::withdrawn(*work);
  return std::nullopt;
}

std::byte* Runtime::managed_address(const View& view) {
  return reinterpret_cast<std::byte*>(scheduler_.bases().address(view));
}

std::shared_ptr<void> Runtime::map(const View& view) {
  const Allocation& allocation = *Internals::allocation(view);
  if (allocation.placement == Placement::managed)
    refuse("map: managed pages belong to the worker's process");
  const auto entry = inventory_.next_after(allocation.version - 1);
  if (!entry) throw closed_error();
  static_cast<Block&>(*Internals::allocation(view)).mapped = true;
  const Slab& slab = entry->request.slab;
  struct Held {
    View view;  // Let go after the window, which waits for the work that still uses it.
    std::shared_ptr<std::byte> window;
  };
  const auto held =
      std::make_shared<Held>(Held{view, platform(info_.backend)
                                            .map(info_.ordinal, entry->attachment({}), slab.size,
                                                 protection_of(slab.placement))});
  return {held, held->window.get() + (allocation.offset - slab.offset) + Internals::offset(view)};
}

void Runtime::collect() {
  scheduler_.collect();
  settle();
}

// One thread at a time, so that futures resolve in the order in which their jobs ended.
bool Runtime::settle() {
  if (!scheduler_.has_outcomes()) return false;
  const std::scoped_lock lock(settling_);
  Outcomes outcomes = std::move(spent_outcomes_);
  scheduler_.take_outcomes(outcomes);
  const ResolvingFor resolving(*this);
  for (WorkPointer& work : outcomes.ended) {
    if (journal_) journal_->ended(*work);
    if (work->failure || telemetry_.follows_jobs()) telemetry_.ended(*work);
    if (work->failure) tell_outputs(*work);
    if (!work->slow_to_deliver || work->failure) {
      conclude(*work);
      continue;
    }
    Actor::Message deliver = [this, held = std::shared_ptr(std::move(work))] {
      const ResolvingFor on_copier(*this);
      conclude(*held);
    };
    // NOLINTNEXTLINE(bugprone-use-after-move): a message that is refused is not moved from.
    if (!copier_.post(std::move(deliver))) deliver();
  }
  for (const auto& [future, error] : outcomes.verdicts) future->fail(error);
  for (const Error& refusal : outcomes.refusals) supervisor_.report(refusal);
  recycle(outcomes.ended);
  outcomes.ended.clear();
  outcomes.verdicts.clear();
  outcomes.refusals.clear();
  spent_outcomes_ = std::move(outcomes);
  return true;
}

// The job lets go of its memory first, so that whoever its future wakes finds that memory free.
void Runtime::conclude(Work& work) {
  const std::shared_ptr<State<void>> done = work.done;
  std::optional<Error> error;
  if (work.failure) error = work.failure->error;
  std::vector<std::shared_ptr<Sink>> sinks;
  try {
    for (const Delivery& delivery : work.deliveries) {
      if (error || done->ready()) break;
      delivery.sink->append(delivery.staging);
      sinks.push_back(delivery.sink);
    }
  } catch (const std::exception&) {
    error = Error::current();
  }
  count_uploads(work.program, -1);
  blank(work);
  ++concluded_;
  if (error) {
    done->fail(*error);
    return;
  }
  for (const auto& sink : sinks) sink->finish();
  done->succeed({});
}

Runtime& runtime_of(const View& view) { return static_cast<Runtime&>(*driver_of(view)); }

}  // namespace outlive::detail
