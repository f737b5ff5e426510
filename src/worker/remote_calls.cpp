#include "worker/remote_calls.hpp"

#include "backend/cpu/crash.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

class RemoteActor final : public LibraryActor {
 public:
  RemoteActor(RemoteCalls& remote, std::unique_ptr<LibraryActor> others)
      : remote_(remote), others_(std::move(others)) {}

  void issue(Formula formula, Reader fields, const Call& call) override {
    const auto command = Reader(fields).command<WireCall>();
    command.is_remote() ? remote_.run(command, call) : others_->issue(formula, fields, call);
  }

 private:
  RemoteCalls& remote_;
  std::unique_ptr<LibraryActor> others_;
};

}  // namespace

RemoteCalls::RemoteCalls(Handler& handler, Engine& engine, Backend backend, const Socket& control)
    : handler_(handler), engine_(engine) {
  control.send(Reply{.kind = Reply::Kind::answers}, Blocking::yes, answers_.second.file());
  control.send(Reply{.kind = Reply::Kind::stack_file}, Blocking::yes, stack_);
  handler_.start(backend, engine_.ordinal(), stack_.get(), stack_signal);
}

std::pair<CallOutcome, File> RemoteCalls::handle(const WireCall& command) {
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
  CallOutcome answer;
  File file;
  engine_.run_foreign([&] {
    const cpu::KernelScope blamed_for_crashes;
    const auto start = Clock::now();
    const Handler::Outcome outcome = handler_.call(addresses, command.parameters, synchronize);
    file = File(outcome.file);
    engine_.synchronize();
    answer.nanoseconds = std::chrono::nanoseconds(Clock::now() - start).count();
    answer.raised = outcome.raised ? 1 : 0;
  });
  return {answer, std::move(file)};
}

void RemoteCalls::run(const WireCall& command, const Call& call) {
  call.stream.synchronize();
  auto [answer, file] = handle(command);
  answer.ticket = call.report.ticket;
  if (file && answers_.first.send(answer, Blocking::no, file) != Traffic::moved)
    raise(ErrorKind::unavailable, "the worker could not send the answer of {}", command.name);
  if (answer.raised != 0) raise(ErrorKind::library_error, "{} raised an exception", command.name);
}

void RemoteCalls::set_up(const WireCall& command) {
  const auto [answer, file] = handle(command);
  if (answer.raised == 0) return;
  const std::string message = file.read_all();
  raise(ErrorKind::unavailable, "{} failed: {}", command.name,
        message.substr(0, message.find('\n')));
}

std::unique_ptr<LibraryActor> RemoteCalls::in_front_of(std::unique_ptr<LibraryActor> others) {
  return std::make_unique<RemoteActor>(*this, std::move(others));
}

}  // namespace outlive::detail
