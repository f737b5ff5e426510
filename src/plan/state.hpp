#pragma once

#include <functional>
#include <map>
#include <mutex>

#include <outlive/plan.hpp>

#include "core/layout.hpp"
#include "core/type.hpp"

namespace outlive::detail {

struct LoadedState {
  explicit LoadedState(Device on) : device(std::move(on)) {}
  LoadedState(const LoadedState&) = delete;
  LoadedState& operator=(const LoadedState&) = delete;
  ~LoadedState();

  // Refuses a name that it lacks, or has with another type.
  const View& find(std::string_view operation, const std::string& name,
                   const std::optional<Type>& type = {}) const;

  Device device;
  std::map<std::string, View> views;

  // Each plan that has run with it keeps a graph, and so its memory, until told.
  std::mutex mutex;
  std::map<const BuiltPlan*, std::function<void()>> on_end;
};

struct PlanAccess {
  static outlive::State state(std::shared_ptr<LoadedState> loaded) {
    outlive::State state;
    state.loaded_ = std::move(loaded);
    return state;
  }
  static LoadedState& loaded(const outlive::State& state);
  static auto& built(auto& plan) { return plan.built_; }
};

// The same memory, as bytes; and an array that starts at a byte of some memory.
View bytes_of(const View& contiguous);
View array_in(const View& memory, std::int64_t offset, const Type& type);

inline std::span<const unsigned char> bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const unsigned char*>(tensor.bytes().data()), tensor.bytes().size()};
}

Tensor tensor_of(const Type& type, std::span<const unsigned char> bytes);

}  // namespace outlive::detail
