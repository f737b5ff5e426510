#include "worker/worker.hpp"

#include <thread>

#include "backend/platform.hpp"
#include "os/peer_order.hpp"
#include "worker/annotated.hpp"
#include "worker/dispatcher.hpp"
#include "worker/remote_calls.hpp"

namespace outlive::detail {
namespace {

// Of the exception that is being handled.
Reply::Kind kind_of_ending() try { throw; } catch (const HardwareError&) {
  return Reply::Kind::hardware_error;
} catch (const HiddenDevice&) {
  return Reply::Kind::device_hidden;
} catch (...) {
  return Reply::Kind::fatal;
}

void report_fatal(const Socket& socket) {
  socket.send(Reply{.kind = kind_of_ending(), .error = WireError(Error::current())}, Blocking::yes);
}

// The calling thread dispatches jobs, a second answers requests, and a third does what is slow, so
// that loading a library holds up no work that does not need it.
class Worker {
 public:
  Worker(const Socket& socket, File channel, Handler* handler)
      : socket_(socket),
        channel_(std::move(channel)),
        engine_(platform(channel_.boot().backend).make_engine(channel_)),
        slabs_(*engine_),
        libraries_(
            [this](Library library) { return start(library); },
            [this](Library library, const LibraryState& state) { announce(library, state); }),
        rehearsal_stream_(engine_->make_stream(Priority::normal)),
        dispatcher_(*engine_, channel_, libraries_, slabs_) {
    if (handler != nullptr) remote_.emplace(*handler, *engine_, channel_, socket);
  }

  void run() {
    for (std::size_t i = 0; i < library_count; ++i) {
      const auto library = static_cast<Library>(i);
      if ((channel_.boot().libraries & only(library)) != 0) libraries_.start(library);
    }
    reply({.kind = Reply::Kind::hello,
           .free_memory = engine_->free_memory(),
           .bases = engine_->bases()});
    const std::jthread control([this] {
      name_this_thread("outlive-control");
      answer_requests();
      dispatcher_.stop();
    });
    guarded([this] { dispatcher_.run(); });
  }

 private:
  void answer_requests() {
    for (;;) {
      Request request;
      File attached;
      if (socket_.receive(request, Blocking::yes, &attached) != Traffic::moved) return;
      after_hearing_peer();
      guarded([&] { answer(request, attached); });
    }
  }

  std::unique_ptr<LibraryActor> start(Library library) {
    auto actor = engine_->start(library);
    if (library == Library::custom && remote_) actor = remote_->in_front_of(std::move(actor));
    return channel_.boot().nvtx ? std::make_unique<Annotated>(std::move(actor)) : std::move(actor);
  }

  void reply(const Reply& message) const {
    before_telling_peer();
    socket_.send(message, Blocking::yes);
  }

  void announce(Library library, const LibraryState& state) const {
    // A fault that struck while it loaded says nothing about the library.
    if (state.status != LibraryStatus::ready) engine_->check_alive();
    reply({.kind = Reply::Kind::library,
           .library = library,
           .status = state.status,
           .error = {ErrorKind::unavailable, state.reason}});
  }

  // Whatever escapes is the end of this worker; the device decides when it goes.
  template <class Action>
  void guarded(const Action& action) {
    try {
      engine_->enter_thread();
      action();
    } catch (...) {
      if (remote_) remote_->await_call();
      report_fatal(socket_);
    }
  }

  void answer(const Request& request, const File& attached) {
    switch (request.kind) {
      case Request::Kind::map_slab:
        if (!slabs_.map(request.version, request.slab, attached))
          reply({.kind = Reply::Kind::slab_refused, .version = request.version});
        break;
      case Request::Kind::load_kernel:
        engine_->load_kernel(request.version, attached.read_all());
        break;
      case Request::Kind::forget:
        slabs_.forget(request.subject);
        engine_->forget_kernel(request.subject);
        break;
      case Request::Kind::start_library:
        loader_.post([this, request] { guarded([&] { libraries_.start(request.library); }); });
        break;
      case Request::Kind::rehearse:
        loader_.post([this, command = attached.read_all()] {
          guarded([&] { rehearse(command); });
          reply({.kind = Reply::Kind::rehearsed});
        });
        break;
      case Request::Kind::set_up: set_up(attached.read_all()); break;
      case Request::Kind::measure: break;
    }
    reply({.kind = Reply::Kind::acknowledged,
           .version = request.version,
           .free_memory = engine_->free_memory()});
  }

  void set_up(const std::string& command) {
    const Step step = Step::first_of(std::as_bytes(std::span(command)));
    dispatcher_.between_jobs([&] { remote_.value().set_up(step.fields().command<WireCall>()); });
  }

  void rehearse(const std::string& command) try {
    JobStatus unread;
    rehearsal_stream_->rehearse([&] {
      for_each_command(std::as_bytes(std::span(command)), [&](Opcode opcode, Reader fields) {
        libraries_.issue(opcode, fields, {*rehearsal_stream_, {&unread, 1}});
      });
    });
  } catch (const Error&) {
    engine_->check_alive();  // Otherwise the real command will fail in the same way, and say so.
  }

  const Socket& socket_;
  Channel channel_;
  std::unique_ptr<Engine> engine_;
  std::optional<RemoteCalls> remote_;
  Slabs slabs_;
  Libraries libraries_;
  std::unique_ptr<Stream> rehearsal_stream_;
  Dispatcher dispatcher_;
  Actor loader_{"outlive-loader", 1024};
};

}  // namespace

void serve(const Socket& socket, File channel, Handler* handler) {
  try {
    Worker(socket, std::move(channel), handler).run();
  } catch (...) {
    report_fatal(socket);
  }
}

}  // namespace outlive::detail
