// Remote calls on both sides: the caller's, and that of a Python process that becomes a worker.

#include "device/remote.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>

#include "session.hpp"
#include "worker/handler.hpp"

namespace outlive::python {
namespace {

NumPyBytes array_over(std::span<std::byte> bytes, auto keeper) {
  using Keeper = decltype(keeper);
  const nb::capsule owner(new Keeper(std::move(keeper)),
                          [](void* held) noexcept { delete static_cast<Keeper*>(held); });
  return {bytes.data(), {bytes.size()}, owner};
}

auto python_form(detail::PendingCall call) {
  return std::pair(pending(std::move(call.done)), std::move(call.answer));
}

void bind_caller(nb::module_& module) {
  using detail::RemoteAnswer;
  nb::class_<ForkServerHandle>(module, "ForkServer")
      .def(nb::new_([](std::vector<std::string> command,
                       const std::vector<std::pair<std::string, std::string>>& changes) {
        return ForkServerHandle{
            with_threads(std::make_shared<detail::ForkServer>(std::move(command), changes))};
      }));
  nb::class_<RemoteAnswer>(module, "RemoteAnswer")
      .def("contents",
           [](const RemoteAnswer& self) { return array_over(self.contents, self.owner); })
      .def("elapsed", [](const RemoteAnswer& self) {
        return std::chrono::duration<double>(self.elapsed).count();
      });
  module.def("request_memory", [](const Session& session, std::int64_t size) {
    const auto memory =
        interruptibly([&] { return detail::request_memory(session.device(), size); });
    const std::span bytes(static_cast<std::byte*>(memory.data), static_cast<std::size_t>(size));
    return std::pair(memory.view, array_over(bytes, memory.view));
  });

  nb::class_<custom::Call>(module, "RemoteCall")
      .def(nb::new_([](const Session& session, std::string name, std::vector<View> inputs,
                       std::vector<View> outputs, std::vector<View> updates,
                       const nb::bytes& parameters) {
        const auto* first = static_cast<const std::byte*>(parameters.data());
        return custom::Call{.function = detail::remote_function(session.device(), std::move(name)),
                            .inputs = std::move(inputs),
                            .outputs = std::move(outputs),
                            .updates = std::move(updates),
                            .parameters = {first, first + parameters.size()}};
      }))
      .def("add_to", [](const custom::Call& self,
                        Draft& draft) { draft.change([&](Job& job) { job.add(self); }); })
      .def("submit",
           [](const custom::Call& self, const Session& session, const SubmitOptions& options) {
             return python_form(interruptibly(
                 [&] { return detail::submit_remote(session.device(), self, options); }));
           })
      .def("try_as_set_up",
           [](const custom::Call& self, const Session& session) {
             return python_form(
                 interruptibly([&] { return detail::try_set_up(session.device(), self); }));
           })
      .def("keep_as_set_up", [](const custom::Call& self, const Session& session) {
        detail::keep_set_up(session.device(), self);
      });
}

// Calls the methods of a Python object, for which it takes the interpreter's lock.
class PythonHandler final : public detail::Handler {
 public:
  explicit PythonHandler(nb::object handler)
      : handler_(std::move(handler)),
        synchronize_(nb::cpp_function([this] { return unlocked(*of_this_call_); })) {}

  void start(Backend backend, int ordinal, int stack_file, int signal) override {
    const std::scoped_lock lock(unlocked_);
    described(
        [&] { return handler_.attr("start")(to_string(backend), ordinal, stack_file, signal); });
  }

  Outcome call(const std::vector<std::uintptr_t>& addresses, std::span<const std::byte> parameters,
               std::span<std::byte> answer_room,
               const std::function<bool()>& synchronize) override {
    of_this_call_ = &synchronize;
    const std::scoped_lock lock(unlocked_);
    const std::pair room(reinterpret_cast<std::uintptr_t>(answer_room.data()), answer_room.size());
    const auto [size, file, raised] = nb::cast<std::tuple<std::size_t, int, bool>>(described([&] {
      return handler_.attr("call")(addresses, nb::bytes(parameters.data(), parameters.size()), room,
                                   synchronize_);
    }));
    return {size, file, raised};
  }

 private:
  // Python's own exception may not leave the lock.
  static nb::object described(const auto& action) try {
    return action();
  } catch (const nb::python_error& error) {
    throw Error(ErrorKind::library_error, nb::repr(error.value()).c_str());
  }

  nb::object handler_;
  nb::object synchronize_;
  const std::function<bool()>* of_this_call_ = nullptr;
  Unlocked unlocked_;
};

}  // namespace

void bind_remote(nb::module_& module) {
  bind_caller(module);
  module.def("memory_at", [](std::uintptr_t address, Py_ssize_t size) {
    return nb::steal<nb::memoryview>(
        PyMemoryView_FromMemory(reinterpret_cast<char*>(address), size, PyBUF_WRITE));
  });
  module.def("service_signals", [] {
    return std::vector(detail::service_signals.begin(), detail::service_signals.end());
  });
  // Serves forks until the caller goes. Each child makes a handler, and becomes a worker.
  module.def(
      "fork_workers", [](const Callback<int()>& fork, const Callback<nb::object()>& make_handler) {
        detail::fork_workers([&] { return nb::cast<int>(fork()); },
                             [&] { return std::make_unique<PythonHandler>(make_handler()); });
      });
}

}  // namespace outlive::python
