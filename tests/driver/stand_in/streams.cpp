// Streams, events and graphs. A stream is a thread, and a graph runs in the order of its capture.

#include "driver/stand_in/streams.hpp"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

struct CUgraph_st {
  std::vector<std::function<void()>> work;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  CUstream_st() = default;
  CUstream_st(const CUstream_st&) = delete;
  CUstream_st& operator=(const CUstream_st&) = delete;

  ~CUstream_st() {
    if (!thread.joinable()) return;
    push(nullptr);
    thread.join();
  }

  void push(std::function<void()> work) {
    const std::scoped_lock lock(mutex);
    if (!thread.joinable()) thread = std::thread([this] { run(); });
    queue.push_back(std::move(work));
    ++unfinished;
    arrival.notify_one();
  }

  std::function<void()> pop() {
    std::unique_lock lock(mutex);
    arrival.wait(lock, [&] { return !queue.empty(); });
    std::function<void()> work = std::move(queue.front());
    queue.pop_front();
    return work;
  }

  void run() {
    for (; const auto work = pop(); --unfinished) {
      try {
        if (stand_in::context_error() == CUDA_SUCCESS) work();
      } catch (const CUresult& error) {
        stand_in::break_context(error);
      }
    }
  }

  std::mutex mutex;
  std::condition_variable arrival;
  std::deque<std::function<void()>> queue;
  std::atomic<int> unfinished{0};
  CUgraph capture = nullptr;
  std::thread thread;
};

struct CUevent_st {
  using Flag = std::shared_ptr<std::atomic<bool>>;

  // Each record has a flag of its own, since a wait is for the record that came before it.
  std::atomic<Flag> reached{std::make_shared<std::atomic<bool>>(true)};
};

namespace stand_in {

void enqueue(CUstream stream, std::function<void()> work) {
  is_capturing(stream) ? stream->capture->work.push_back(std::move(work))
                       : stream->push(std::move(work));
}

bool is_capturing(CUstream stream) { return stream->capture != nullptr; }

void wait_until(const std::function<bool()>& condition) {
  for (;; std::this_thread::sleep_for(std::chrono::microseconds(200))) {
    const bool met = condition();
    const CUresult error = context_error();
    require(error == CUDA_SUCCESS, error);
    if (met) return;
  }
}

void drain(CUstream stream) {
  require(!is_capturing(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  wait_until([&] { return stream->unfinished == 0; });
}

}  // namespace stand_in

using namespace stand_in;  // NOLINT(google-build-using-namespace)

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return call_in_context([&] {
    *least = 0;
    *greatest = attribute(CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED) != 0 ? -5 : 0;
  });
}

// Only a caller that has mapped memory asks for this, and it has no streams.
CUresult cuCtxSynchronize() {
  return call_in_context([] {});
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned /*flags*/, int /*priority*/) {
  return call_in_context([&] { *stream = new CUstream_st; });
}

CUresult cuStreamDestroy(CUstream stream) {
  return call([&] { delete stream; });
}

CUresult cuStreamQuery(CUstream stream) {
  return call_in_context([&] { require(stream->unfinished == 0, CUDA_ERROR_NOT_READY); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return call_in_context([&] { drain(stream); });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  return call_in_context([&] { enqueue(stream, [=] { function(argument); }); });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return call_in_context([&] { *event = new CUevent_st; });
}

CUresult cuEventDestroy(CUevent event) {
  return call([&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return call_in_context([&] {
    const auto flag = std::make_shared<std::atomic<bool>>(false);
    event->reached = flag;
    enqueue(stream, [flag] { *flag = true; });
  });
}

CUresult cuEventQuery(CUevent event) {
  return call_in_context([&] { require(*event->reached.load(), CUDA_ERROR_NOT_READY); });
}

CUresult cuEventSynchronize(CUevent event) {
  return call_in_context(
      [&] { wait_until([flag = event->reached.load()] { return flag->load(); }); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return call_in_context([&] {
    enqueue(stream, [flag = event->reached.load()] { wait_until([&] { return flag->load(); }); });
  });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  return call_in_context([&] { *graph = new CUgraph_st; });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call([&] { delete graph; });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return call_in_context([&] { stream->capture = new CUgraph_st; });
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode*,
                                     const CUgraphEdgeData*, std::size_t, CUstreamCaptureMode) {
  return call_in_context([&] { stream->capture = graph; });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* /*mode*/) { return CUDA_SUCCESS; }

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = std::exchange(stream->capture, nullptr);
  return call_in_context([] {});
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t*,
                                CUgraph*, const CUgraphNode**, const CUgraphEdgeData**,
                                std::size_t* node_count) {
  return call_in_context([&] {
    *status =
        is_capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    if (node_count != nullptr) *node_count = 0;
  });
}

CUresult cuStreamUpdateCaptureDependencies(CUstream, CUgraphNode*, const CUgraphEdgeData*,
                                           std::size_t, unsigned) {
  return call_in_context([] {});
}

// The stand-in has no conditional nodes, and names no node that another could follow.
CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle*, CUgraph, CUcontext, unsigned,
                                        unsigned) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGraphAddNode(CUgraphNode*, CUgraph, const CUgraphNode*, const CUgraphEdgeData*,
                        std::size_t, CUgraphNodeParams*) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return call_in_context([&] { *executable = new CUgraphExec_st{*graph}; });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return call_in_context([&] {
    for (const auto& work : executable->work) enqueue(stream, work);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return call([&] { delete executable; });
}
