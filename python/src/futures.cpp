#include "futures.hpp"

#include <pthread.h>
#include <sys/eventfd.h>

#include <mutex>

namespace outlive::python {
namespace {

using namespace std::chrono_literals;

// A GPU's waiter spins for the first 10 ms of each.
constexpr std::chrono::nanoseconds longest_slice = 100ms;

struct Inbox {
  std::mutex mutex;
  std::vector<std::pair<std::uint64_t, std::function<nb::object()>>> letters;
  int bell = ::eventfd(0, EFD_CLOEXEC);
};

// Never destroyed, since devices may outlive static objects. A forked child starts another.
Inbox* inbox = nullptr;

std::vector<std::tuple<std::uint64_t, nb::object>> take_letters() {
  std::unique_lock lock(inbox->mutex);
  const auto letters = std::exchange(inbox->letters, {});
  lock.unlock();
  std::vector<std::tuple<std::uint64_t, nb::object>> opened;
  opened.reserve(letters.size());
  for (const auto& [address, letter] : letters) opened.emplace_back(address, letter());
  return opened;
}

}  // namespace

void post(std::uint64_t address, std::function<nb::object()> letter) {
  const std::scoped_lock lock(inbox->mutex);
  inbox->letters.emplace_back(address, std::move(letter));
  ::eventfd_write(inbox->bell, 1);
}

bool wait_in_slices(std::optional<double> limit,
                    const std::function<bool(std::chrono::nanoseconds)>& wait_for) {
  using Clock = std::chrono::steady_clock;
  const auto end = limit ? Clock::now() + duration_of(*limit) : Clock::time_point::max();
  for (;;) {
    const std::chrono::nanoseconds left = end - Clock::now();
    if (unlocked([&] { return wait_for(std::min(left, longest_slice)); })) return true;
    if (left <= longest_slice) return false;
    check_signals();
  }
}

void bind_futures(nb::module_& module) {
  const auto open_inbox = [] { inbox = new Inbox; };
  open_inbox();
  ::pthread_atfork(nullptr, nullptr, open_inbox);
  module.def("inbox_bell", [] { return inbox->bell; });
  module.def("take_letters", take_letters);

  nb::class_<Pending>(module, "Pending")
      .def("wait", &Pending::wait, nb::arg("limit").none())
      .def("cancel", &Pending::cancel)
      .def("notify", &Pending::notify)
      .def("result", &Pending::result);
}

}  // namespace outlive::python
