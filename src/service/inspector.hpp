#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <outlive/manifest.hpp>

#include "os/process.hpp"
#include "os/socket.hpp"

namespace outlive::detail {

struct Question {
  enum class Topic : std::uint8_t { version, library, gpus, state };

  Topic topic{};
  std::uint8_t index = 0;  // Of one of `needed_libraries`, or of a Library.
  Backend backend{};
};

using Answer = std::vector<std::string>;

// A process of the worker's executable that loads libraries in the caller's place. After one has
// crashed or hung, the next question starts another. One thread at a time.
class Inspector {
 public:
  explicit Inspector(std::chrono::milliseconds timeout) : timeout_(timeout) {}
  Inspector(const Inspector&) = delete;
  Inspector& operator=(const Inspector&) = delete;
  ~Inspector() { end(); }

  // If no answer comes, this throws `unavailable` and says what became of the process.
  Answer ask(const Question& question);

  // It halves each time that it passes, so that many hangs cost little more than two.
  std::chrono::milliseconds timeout() const { return timeout_; }

 private:
  void start();
  void end();

  std::chrono::milliseconds timeout_;
  File log_;
  Socket socket_{File()};
  std::optional<Process> process_;
};

// The other side. It returns when the caller has no more questions.
void answer_questions(Answer (*answer)(const Question&));

// It makes the worker's executable an inspector, whose `main` follows. That is exported for this
// executable alone.
inline constexpr std::string_view inspect_flag = "--inspect";
OUTLIVE_API int inspector_main();

}  // namespace outlive::detail
