#include "backend/custom.hpp"

#include "core/format.hpp"
#include "os/shared_library.hpp"

namespace outlive::detail {

bool CustomFunctions::is_loaded(const WireCall& command) {
  const std::scoped_lock lock(mutex_);
  return command.callable != nullptr || loaded_.contains({command.path, command.name});
}

custom::Signature* CustomFunctions::load(const WireCall& command) {
  const std::scoped_lock lock(mutex_);
  std::pair key{command.path, command.name};
  if (const auto found = loaded_.find(key); found != loaded_.end()) return found->second;
  void* const entry = SharedLibrary(command.path, {command.path}).find(command.name.c_str());
  if (entry == nullptr) {
    raise(ErrorKind::unavailable, R"(call: {} exports no {}; it must be extern "C")", command.path,
          command.name);
  }
  return loaded_[std::move(key)] = reinterpret_cast<custom::Signature*>(entry);
}

void CustomFunctions::call(const WireCall& command, Backend backend, void* stream) {
  std::array<std::vector<custom::Array>, 3> arrays;
  for (std::size_t kind = 0; kind < arrays.size(); ++kind) {
    for (const View& view : command.operands[kind]) {
      arrays[kind].push_back({address(view), view.dtype(), view.shape(), view.strides()});
    }
  }
  const custom::Context context{backend,   stream,    arrays[0],
                                arrays[1], arrays[2], command.parameters};
  custom::Signature* const entry = command.callable == nullptr ? load(command) : nullptr;
  try {
    entry != nullptr ? entry(context) : (*command.callable)(context);
  } catch (...) {
    const Error error = Error::current();
    raise(error.kind() == ErrorKind::exception ? ErrorKind::library_error : error.kind(),
          "call of {}: {}", command.name, error.what());
  }
}

}  // namespace outlive::detail
