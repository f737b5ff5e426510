#include "futures.hpp"

#include <pthread.h>
#include <sys/eventfd.h>

#include <mutex>

namespace outlive::python {
namespace {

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
