#include "service/inspector.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <sstream>

#include "core/format.hpp"
#include "os/waiting.hpp"

namespace outlive::detail {
namespace {

constexpr int inspector_socket_descriptor = 3;

std::vector<std::string> pieces_of(const std::string& bytes, char ending) {
  std::vector<std::string> pieces;
  std::istringstream stream(bytes);
  for (std::string piece; std::getline(stream, piece, ending);) pieces.push_back(piece);
  return pieces;
}

}  // namespace

void Inspector::start() {
  auto [own, other] = Socket::pair();
  // What a library prints must not get into the caller's output.
  log_ = File::in_memory("outlive-log", 0);
  process_.emplace(std::vector{worker_executable(), std::string(inspect_flag)},
                   std::vector<Process::Inherited>{{other.file(), inspector_socket_descriptor},
                                                   {log_, STDOUT_FILENO},
                                                   {log_, STDERR_FILENO}});
  socket_ = std::move(own);
}

// A process that is stuck in the driver may never end, so this does not wait for long.
void Inspector::end() {
  if (!process_) return;
  process_->kill();
  nap_until([&] { return process_->reap(); }, after(std::chrono::seconds(1)));
  process_.reset();
}

Answer Inspector::ask(const Question& question) {
  if (!process_) start();
  const std::size_t said_before = log_.read_all().size();
  socket_.send(question, Blocking::no);
  File answer;
  const auto is_over = [&] {
    char mark = 0;
    return socket_.receive(mark, Blocking::no, &answer) == Traffic::moved || process_->reap();
  };
  const bool in_time = nap_until(is_over, after(timeout_));
  if (answer) return pieces_of(answer.read_all(), '\0');

  std::string ending =
      in_time ? process_->ending() : text("did not answer within {} ms", timeout_.count());
  end();
  if (!in_time)
    timeout_ =
        std::clamp<std::chrono::milliseconds>(std::chrono::seconds(1), timeout_ / 2, timeout_);
  const auto lines = pieces_of(
      log_.read_all().substr(question.topic == Question::Topic::version ? 0 : said_before), '\n');
  if (!lines.empty()) ending += text(" ({})", lines.back());
  throw Error(ErrorKind::unavailable, ending);
}

void answer_questions(Answer (*answer)(const Question&)) {
  // Ctrl-C reaches only the caller, and a library that hangs would keep this from noticing its end.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_file{};
  ::setrlimit(RLIMIT_CORE, &no_core_file);
  const Socket socket{File(inspector_socket_descriptor)};
  for (Question question; socket.receive(question, Blocking::yes) == Traffic::moved;) {
    std::string bytes;
    for (const std::string& word : answer(question)) bytes += word + '\0';
    socket.send('!', Blocking::yes, File::holding(bytes));
  }
}

}  // namespace outlive::detail
