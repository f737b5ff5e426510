#include "command/custom.hpp"

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {

void record(Program& program, const custom::Call& command) {
  if (!command.function.valid()) refuse("call: the Function is empty: Device::function makes one");
  const auto& handle = Internals::compiled(command.function);
  const auto& function = static_cast<const CustomFunction&>(*handle);
  Recorder recorder(program, Opcode::call);
  recorder.kernel(handle, command.trusted, function.is_remote());
  recorder.value(function.serial);
  recorder.value(
      reinterpret_cast<std::uintptr_t>(function.callable ? &function.callable : nullptr));
  for (const std::string* word : {&function.path, &function.name}) {
    recorder.value(word->size());
    recorder.append(word->data(), word->size());
  }
  recorder.value(command.uses_host);
  const auto add = [&](const char* name, const std::vector<View>& views, Access access) {
    recorder.value(views.size());
    for (const View& view : views) recorder.operand(name, view, access);
  };
  add("input", command.inputs, Access::read);
  add("output", command.outputs, Access::write);
  add("update", command.updates, Access::update);
  require_room("call", command.parameters.size());
  recorder.append(command.parameters.data(), command.parameters.size());
  recorder.require_separate_outputs();
  recorder.commit();
}

void Definition<WireCall>::fields(Reader& reader, WireCall& command) {
  reader.read<std::uint64_t>();  // The serial only makes the bytes differ.
  command.callable = reinterpret_cast<decltype(command.callable)>(reader.read<std::uintptr_t>());
  for (std::string* word : {&command.path, &command.name}) {
    const auto letters = reader.take(reader.read<std::size_t>());
    word->assign(reinterpret_cast<const char*>(letters.data()), letters.size());
  }
  reader.value(command.uses_host);
  for (std::vector<View>& views : command.operands) {
    views.resize(reader.read<std::size_t>());
    for (View& view : views) reader.operand("", view, Access::read);
  }
  std::span<const std::byte> rest;
  reader.rest(rest);
  command.parameters.assign(rest.begin(), rest.end());
}

}  // namespace outlive::detail
