#include "worker/remote_calls.hpp"

#include "backend/capture.hpp"
#include "backend/cpu/crash.hpp"
#include "backend/keeper.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

class RemoteActor final : public LibraryActor {
 public:
  RemoteActor(RemoteCalls& remote, std::unique_ptr<LibraryActor> others)
      : remote_(remote), others_(std::move(others)) {}

  void issue(Opcode opcode, Reader fields, const Call& call) override {
    const auto command = Reader(fields).command<WireCall>();
    command.is_remote() ? remote_.run(command, call) : others_->issue(opcode, fields, call);
  }

 private:
  RemoteCalls& remote_;
  std::unique_ptr<LibraryActor> others_;
};

}  // namespace

RemoteCalls::RemoteCalls(Handler& handler, Engine& engine, const Channel& channel,
                         const Socket& control)
    : handler_(handler), engine_(engine), channel_(channel) {
  control.send(Reply{.kind = Reply::Kind::answers}, Blocking::yes, answers_.second.file());
  control.send(Reply{.kind = Reply::Kind::stack_file}, Blocking::yes, stack_);
  handler_.start(channel.boot().backend, engine_.ordinal(), stack_.get(), stack_signal);
}

Handler::Outcome RemoteCalls::handle(const WireCall& command, std::span<std::byte> answer_room,
                                     File& file) {
  std::vector<std::uintptr_t> addresses;
  for (const std::vector<View>& views : command.operands) {
    for (const View& view : views)
      addresses.push_back(reinterpret_cast<std::uintptr_t>(address(view)));
  }
  const std::function<bool()> synchronize = [this] {
    try {
      engine_.synchronize();
    } catch (const Error&) {
      return false;
    }
    return true;
  };
  const std::scoped_lock lock(in_call_);
  Handler::Outcome outcome;
  engine_.run_foreign([&] {
    const cpu::KernelScope blamed_for_crashes;
    outcome = handler_.call(addresses, command.parameters, answer_room, synchronize);
    file = File(outcome.file);
    engine_.synchronize();
  });
  return outcome;
}

void RemoteCalls::run(const WireCall& command, const Call& call) {
  if (Keeper::current != nullptr) throw NotCapturable();  // A graph runs it between its parts.
  call.stream.synchronize();
  File file;
  const auto start = Clock::now();
  const Handler::Outcome outcome = handle(command, channel_.answer_room(), file);
  const std::chrono::nanoseconds elapsed = Clock::now() - start;
  if (file && answers_.first.send(char{}, Blocking::no, file) != Traffic::moved)
    raise(ErrorKind::unavailable, "the worker could not send the answer of {}", command.name);
  if (outcome.size > 0) {
    CallOutcome& told = channel_.progress().call;
    told.size = outcome.size;
    told.nanoseconds = elapsed.count();
    told.raised = outcome.raised ? 1 : 0;
    told.ticket.store(call.report.ticket);
  }
  if (outcome.raised) raise(ErrorKind::library_error, "{} raised an exception", command.name);
}

// It gets no room, where the caller may yet have to read the last job's answer.
void RemoteCalls::set_up(const WireCall& command) {
  File file;
  if (!handle(command, {}, file).raised) return;
  const std::string message = file.read_all();
  raise(ErrorKind::unavailable, "{} failed: {}", command.name,
        message.substr(0, message.find('\n')));
}

void RemoteCalls::await_call() {
  const std::unique_lock lock(in_call_, std::chrono::milliseconds(100));
}

std::unique_ptr<LibraryActor> RemoteCalls::in_front_of(std::unique_ptr<LibraryActor> others) {
  return std::make_unique<RemoteActor>(*this, std::move(others));
}

}  // namespace outlive::detail
