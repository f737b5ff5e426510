#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <string>

namespace outlive::cli {

// One line on standard error, if that is a terminal. It is wiped at the end.
class Progress {
 public:
  Progress(std::int64_t total, bool wanted)
      : shown_(wanted && ::isatty(STDERR_FILENO) == 1), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { say(""); }

  void say(const std::string& words) const {
    if (!shown_) return;
    // A line that wraps could not be written over.
    winsize window{};
    ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    std::cerr << '\r' + words.substr(0, window.ws_col > 0 ? window.ws_col - 1 : 79) + "\x1b[K";
  }

  // Shows the mean loss of the steps since it last drew.
  void step(std::int64_t taken, double loss) {
    if (!shown_) return;
    losses_ += loss;
    ++count_;
    const auto now = std::chrono::steady_clock::now();
    if (now < due_ && taken < total_) return;
    constexpr std::size_t width = 30;
    const auto full =
        static_cast<std::size_t>(static_cast<double>(taken) / static_cast<double>(total_) * width);
    std::ostringstream line;
    line << '[' << std::string(full, '#') << std::string(width - full, '.') << "] " << taken << '/'
         << total_ << "  loss " << std::fixed << std::setprecision(4) << losses_ / count_;
    say(line.str());
    due_ = now + std::chrono::milliseconds(100);
    losses_ = 0;
    count_ = 0;
  }

 private:
  bool shown_;
  std::int64_t total_;
  std::chrono::steady_clock::time_point due_;
  double losses_ = 0;
  int count_ = 0;
};

}  // namespace outlive::cli
