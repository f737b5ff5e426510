#pragma once

// What a worker needs of a backend. This is its only way to the device.

#include <functional>
#include <memory>

#include "command/control.hpp"

namespace outlive::detail {

// Runs work in order. Calls return before the work is done; one thread at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  // Sets the slot's event to all work so far; `wait` holds later work until that has run.
  virtual void record(Slot slot) = 0;
  virtual void wait(Slot slot) = 0;

  // After all work so far, store `ticket`: by the device itself, or by a function on the host.
  virtual void mark(Mark& mark, Ticket ticket) = 0;
  virtual void mark_from_host(Mark& mark, Ticket ticket) = 0;

  virtual void synchronize() = 0;

  // Waits for all work so far, and tells whether one element of an integer dtype is other than 0.
  virtual bool holds(const View& condition) = 0;

  // Lets `issue` load all that its work would need, and runs none of that work.
  virtual void rehearse(const std::function<void()>& issue) = 0;
};

// Thrown to the dispatcher, which has another thread issue the same command again.
struct WouldBlock : std::exception {};

// The issuing of one command.
struct Call {
  Stream& stream;
  JobReport report;  // For failures that show only when the work runs.

  // True on the dispatcher's thread, until some of the command's work is on the stream.
  mutable bool may_move = false;

  // Whether the job has a run limit.
  bool limited = false;

  // Whether the device has been told where `report` is.
  mutable bool reports = false;

  // Comes before anything that holds the thread for long, such as making a plan, so that it holds
  // up only its own lane.
  void before_blocking() const {
    if (may_move) throw WouldBlock();
  }
};

// Thrown by a library actor that a fresh handle may cure.
class BrokenHandle : public Error {
 public:
  explicit BrokenHandle(const std::string& message) : Error(ErrorKind::library_error, message) {}
};

// The device itself has failed, so any of its memory may be damaged, sealed or not.
class HardwareError : public Error {
 public:
  explicit HardwareError(const std::string& message) : Error(ErrorKind::device_lost, message) {}
};

// One library: its handle, plans and workspaces. One thread at a time.
class LibraryActor {
 public:
  virtual ~LibraryActor() = default;

  // Throws to fail the job.
  virtual void issue(Opcode opcode, Reader fields, const Call& call) = 0;
};

// A LibraryActor that decodes each of `Commands` and passes it to `Self::run(command, call)`.
template <class Self, class... Commands>
class Serves : public LibraryActor {
 public:
  void issue(Opcode opcode, Reader fields, const Call& call) final {
    const auto as = [&]<class Command>() {
      if (opcode != Definition<Command>::opcode) return false;
      static_cast<Self&>(*this).run(fields.command<Command>(), call);
      return true;
    };
    if (!(as.template operator()<Commands>() || ...)) {
      throw Error(ErrorKind::unsupported, std::string(row(opcode).name) + " is absent here");
    }
  }

 private:
  Serves() = default;
  friend Self;
};

class Capturer;

// A device's context, with its memory and kernels. Several threads may call, once each has entered.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual void enter_thread() = 0;
  virtual Bases bases() const = 0;
  virtual std::int64_t free_memory() = 0;

  // Throws if the context is beyond use: `fault` if a kernel is to blame.
  virtual void check_alive() = 0;

  // Only one thread at a time maps or unmaps. If `map` throws, the slab may be mapped again.
  virtual void map(const Slab& slab, const File& memory) = 0;
  virtual void unmap(const Slab& slab) = 0;
  virtual void protect(const Slab& slab, Protection protection) = 0;

  // A kernel that does not load fails its launches, and nothing else.
  virtual void load_kernel(std::uint64_t name, const std::string& binary) = 0;
  virtual void forget_kernel(std::uint64_t name) = 0;

  // Does one of the chores that would wait for running work, or returns false if none is left. The
  // dispatcher calls it while no job is unfinished.
  virtual bool tidy() = 0;

  virtual std::unique_ptr<Stream> make_stream(Priority priority) = 0;
  virtual std::unique_ptr<LibraryActor> start(Library library) = 0;

  // For graphs that are launched on `stream`. Only if `captures()`.
  virtual bool captures() const { return false; }
  virtual std::shared_ptr<Capturer> make_capturer(Stream& /*stream*/) { return nullptr; }

  // The device's number in this process, which need not be the caller's.
  virtual int ordinal() const { return 0; }

  // Runs code that has streams of its own, and that may wait for the whole context. Only that code
  // may call `synchronize`, which waits for all streams and throws as `check_alive` does.
  virtual void run_foreign(const std::function<void()>& code) { code(); }
  virtual void synchronize() {}

  // Of a slot's event. Both throw as `check_alive` does.
  virtual bool finished(Slot slot) = 0;
  virtual void wait_for(Slot slot) = 0;
};

// Every worker asks for its device arena here, so that an address that a kernel stored in a sealed
// buffer means the same to the next one.
inline constexpr std::uint64_t preferred_device_base = 0x2000'0000'0000;

constexpr Protection protection_of(Placement placement) {
  return read_only(placement) ? Protection::read : Protection::read_write;
}

}  // namespace outlive::detail
