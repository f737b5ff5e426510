#pragma once

#include <outlive/job.hpp>

#include "core/allocation.hpp"

namespace outlive::detail {

struct Internals {
  static const std::shared_ptr<Allocation>& allocation(const View& view) {
    return view.allocation_;
  }
  static std::int64_t offset(const View& view) { return view.offset_; }

  // Unchecked. In a worker a view has no allocation, and its offset is its address.
  static View make_view(std::shared_ptr<Allocation> allocation, std::int64_t offset, DType dtype,
                        const Shape& shape, const Shape& strides) {
    View view;
    view.allocation_ = std::move(allocation);
    view.offset_ = offset;
    view.dtype_ = dtype;
    view.shape_ = shape;
    view.strides_ = strides;
    return view;
  }

  static void store(const Scalar& scalar, DType dtype, void* to) { scalar.store(dtype, to); }

  template <class KernelHandle>
  static auto& compiled(KernelHandle& kernel) {
    return kernel.compiled_;
  }

  using PointerArgument = jit::Argument::Pointer;
  using MapArgument = jit::Argument::Map;
  using PointerUse = jit::Argument::Use;
  static const auto& value(const jit::Argument& argument) { return argument.value_; }

  static Future<void> future(std::shared_ptr<State<void>> state) {
    return Future<void>(std::move(state));
  }
  static const std::shared_ptr<State<void>>& state(const Future<void>& future) {
    return future.state_;
  }

  template <class Handle, class Inside>
  static Handle handle(Inside inside) {
    return Handle(std::move(inside));
  }

  static auto& runtime(const auto& device) { return device.runtime(); }
  static std::unique_ptr<Work>& work(Job& job) { return job.work_; }
  static const Work* work(const Job& job) { return job.work_.get(); }
  static auto& seat(auto& world) { return world.seat_; }
  static auto& packed(auto& graph) { return graph.packed_; }
};

}  // namespace outlive::detail
