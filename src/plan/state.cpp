#include "plan/state.hpp"

#include <outlive/when_all.hpp>

#include "core/internals.hpp"
#include "device/internal_memory.hpp"

namespace outlive {
namespace detail {

LoadedState::~LoadedState() {
  for (const auto& [plan, tell] : on_end) tell();
}

const View& LoadedState::find(std::string_view operation, const std::string& name,
                              const std::optional<Type>& type) const {
  const auto found = views.find(name);
  if (found == views.end()) refuse(R"({}: the State has no "{}")", operation, name);
  if (const Type has{found->second.dtype(), found->second.shape()}; type && has != *type)
    refuse(R"({}: "{}" is {} in the State, not {})", operation, name, has.title(), type->title());
  return found->second;
}

LoadedState& PlanAccess::loaded(const outlive::State& state) {
  if (!state.valid()) refuse("this State is empty: Plan::load makes one");
  return *state.loaded_;
}

View array_in(const View& memory, std::int64_t offset, const Type& type) {
  return dense_view(Internals::allocation(memory), type.dtype, type.shape,
                    Internals::offset(memory) + offset);
}

View bytes_of(const View& contiguous) {
  return array_in(contiguous, 0,
                  {DType::u8, {contiguous.size() * element_size(contiguous.dtype())}});
}

Tensor tensor_of(const Type& type, std::span<const unsigned char> bytes) {
  const auto own = std::as_bytes(bytes.first(checked_bytes(type.dtype, type.shape)));
  return {type.dtype, type.shape, {own.begin(), own.end()}};
}

}  // namespace detail

using detail::PlanAccess;

View State::view(const std::string& name) const {
  return PlanAccess::loaded(*this).find("view", name);
}

Future<Parameters> State::download() const {
  const detail::LoadedState& self = PlanAccess::loaded(*this);
  std::vector<std::pair<std::string, detail::Type>> types;
  std::vector<Future<std::vector<unsigned char>>> parts;
  for (const auto& [name, view] : self.views) {
    types.push_back({name, {view.dtype(), view.shape()}});
    parts.push_back(self.device.download<unsigned char>(detail::bytes_of(view)));
  }
  return when_all(std::move(parts))
      .then([types = std::move(types)](std::vector<std::vector<unsigned char>> all) {
        Parameters parameters;
        for (std::size_t i = 0; i < all.size(); ++i)
          parameters.emplace(types[i].first,
                             detail::tensor_of(types[i].second, std::exchange(all[i], {})));
        return parameters;
      });
}

Future<void> State::upload(const Parameters& parameters) const {
  const detail::LoadedState& self = PlanAccess::loaded(*this);
  for (const auto& [name, tensor] : parameters) {
    if (self.find("upload", name, detail::Type{tensor.dtype(), tensor.shape()}).sealed())
      detail::refuse(R"(upload: "{}" is sealed)", name);
  }
  std::vector<Future<void>> parts;
  for (const auto& [name, tensor] : parameters)
    parts.push_back(
        self.device.upload(detail::bytes_of(self.views.at(name)), detail::bytes_of(tensor)));
  return when_all(std::move(parts));
}

State State::clone() const {
  const detail::LoadedState& self = PlanAccess::loaded(*this);
  auto other = std::make_shared<detail::LoadedState>(self.device);
  Job job;
  for (const auto& [name, view] : self.views) {
    const View& copy = other->views[name] =
        view.sealed() ? view : detail::internal_array(self.device, view.dtype(), view.shape());
    if (!view.sealed()) job.add(Copy{view, copy});
  }
  self.device.submit(std::move(job));
  return PlanAccess::state(std::move(other));
}

Snapshot State::snapshot() const {
  const detail::LoadedState& self = PlanAccess::loaded(*this);
  std::vector<View> views;
  for (const auto& [name, view] : self.views) {
    if (!view.sealed()) views.push_back(view);
  }
  return self.device.snapshot(std::move(views));
}

}  // namespace outlive
