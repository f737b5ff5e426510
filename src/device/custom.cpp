#include "command/custom.hpp"

#include <filesystem>

#include <outlive/device.hpp>

#include "core/format.hpp"
#include "device/runtime.hpp"

namespace outlive {
namespace {

custom::Function handle_for(detail::Runtime& runtime, const std::string& name,
                            detail::CustomFunction function) {
  function.owner = runtime.shared_from_this();
  function.name = name;
  custom::Function handle;
  detail::Internals::compiled(handle) =
      std::make_shared<detail::CustomFunction>(std::move(function));
  return handle;
}

}  // namespace

custom::Function Device::function(const std::string& path, const std::string& symbol) const {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) {
    detail::refuse("function: there is no file at \"{}\"", path);
  }
  detail::CustomFunction function;
  function.path = std::filesystem::absolute(path);
  return handle_for(runtime(), symbol, std::move(function));
}

custom::Function Device::function(const std::string& name,
                                  std::function<custom::Signature> callable) const {
  if (!callable) detail::refuse("function: the callable for {} is empty", name);
  if (runtime().options().isolation != Isolation::in_process) {
    detail::refuse(
        "function: a worker in another process cannot reach the callable for {}; "
        "open the device in_process, or give a shared library",
        name);
  }
  static std::atomic<std::uint64_t> made{0};
  detail::CustomFunction function;
  function.callable = std::move(callable);
  function.serial = ++made;
  return handle_for(runtime(), name, std::move(function));
}

}  // namespace outlive
