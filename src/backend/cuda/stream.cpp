#include "backend/cuda/stream.hpp"

#include <mutex>
#include <set>

#include "backend/cuda/capture_gate.hpp"
#include "backend/cuda/pinning.hpp"
#include "backend/keeper.hpp"

namespace outlive::detail::cuda {
namespace {

CUstream create_stream(Priority priority) {
  int lowest = 0;
  int highest = 0;
  check(driver().cuCtxGetStreamPriorityRange(&lowest, &highest), "query stream priorities");
  CUstream stream = nullptr;
  check(driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING,
                                            priority == Priority::high ? highest : lowest),
        "create a stream");
  return stream;
}

// The streams of this process that never capture.
struct Running {
  std::mutex mutex;
  std::set<CUstream> streams;
};

// A static variable of the template below would be another one for each action.
Running& running_streams() {
  static auto& running = *new Running;  // Threads may outlive static objects.
  return running;
}

void with_running(const auto& action) {
  Running& running = running_streams();
  const std::scoped_lock lock(running.mutex);
  action(running.streams);
}

// Capturing makes a library pick and load its kernels, and the graph is then thrown away.
class DryRun final : public Keeper {
 public:
  explicit DryRun(CUstream stream) : stream_(stream) { begin(); }
  DryRun(const DryRun&) = delete;
  DryRun& operator=(const DryRun&) = delete;
  ~DryRun() { end(); }

  void keep(std::shared_ptr<const void> /*needed*/) override {}

  void aside(const std::function<void()>& action) override {
    end();
    const Scoped<Keeper> plain(Keeper::current, nullptr);
    action();
    begin();
  }

 private:
  void begin() {
    gate_.emplace(CaptureGate::Side::capture);
    check(api_.cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_RELAXED), "begin a capture");
  }

  void end() {
    CUgraph graph = nullptr;
    if (gate_ && api_.cuStreamEndCapture(stream_, &graph) == CUDA_SUCCESS)
      api_.cuGraphDestroy(graph);
    gate_.reset();
  }

  const DriverApi& api_ = driver();
  CUstream stream_;
  std::optional<CaptureGate> gate_;
};

}  // namespace

void await_all_streams() noexcept {
  with_running([](const auto& streams) {
    for (CUstream stream : streams) driver().cuStreamSynchronize(stream);
  });
}

CudaStream::CudaStream(Priority priority, std::span<const Event> events, MarkWriter mark_writer)
    : stream_(create_stream(priority)), events_(events), mark_writer_(mark_writer) {
  with_running([&](auto& streams) { streams.insert(handle()); });
}

CudaStream::CudaStream() : stream_(create_stream(Priority::normal)), captures_(true) {}

// Destroying a stream does not wait, and its work may use memory that is unmapped next.
CudaStream::~CudaStream() {
  with_running([&](auto& streams) { streams.erase(handle()); });
  driver().cuStreamSynchronize(handle());
  Temporary::forget(handle());
}

void CudaStream::record(Slot slot) {
  check(driver().cuEventRecord(events_[slot].get(), handle()), "record an event");
}

void CudaStream::wait(Slot slot) {
  check(driver().cuStreamWaitEvent(handle(), events_[slot].get(), 0), "wait for an event");
}

// The default flag fences earlier stores first, which is what makes a download visible by then.
void CudaStream::mark(Mark& mark, Ticket ticket) {
  if (mark_writer_ == MarkWriter::host) return mark_from_host(mark, ticket);
  check(driver().cuStreamWriteValue64(handle(), device_pointer(device_address(&mark)),
                                      Mark::encode(ticket), CU_STREAM_WRITE_VALUE_DEFAULT),
        "write a mark");
}

void CudaStream::mark_from_host(Mark& mark, Ticket ticket) {
  using Note = std::pair<Mark*, Ticket>;
  const CUhostFn store = [](void* pointer) {
    const std::unique_ptr<Note> note(static_cast<Note*>(pointer));
    note->first->store(note->second);
  };
  // After a fault the function never runs, and the note goes with the worker.
  check(driver().cuLaunchHostFunc(handle(), store, new Note(&mark, ticket)), "add a host function");
}

void CudaStream::synchronize() {
  check(driver().cuStreamSynchronize(handle()), "wait for a stream");
}

bool CudaStream::holds(const View& condition) {
  std::uint64_t word = 0;
  check(driver().cuMemcpyDtoHAsync(&word, device_pointer(address(condition)),
                                   size_of(condition.dtype()), handle()),
        "read a condition");
  synchronize();
  return word != 0;
}

void CudaStream::rehearse(const std::function<void()>& issue) {
  with_running([&](auto& streams) { streams.erase(handle()); });
  rehearsing_ = true;  // For good: no job runs here.
  DryRun dry(handle());
  const Scoped<Keeper> keeping(Keeper::current, &dry);
  issue();
}

}  // namespace outlive::detail::cuda
