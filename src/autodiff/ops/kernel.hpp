#pragma once

#include <outlive/kernel_call.hpp>

#include "autodiff/op.hpp"
#include "core/quoting.hpp"

namespace outlive::detail::ops {

// A user's kernel. Each Value among its arguments is empty here, and stands for the next input.
struct Kernel {
  static constexpr std::string_view name = "kernel";

  std::shared_ptr<const KernelCall> call;

  std::vector<ValueType> infer_all(Types /*in*/) const {
    std::vector<ValueType> types;
    for (const auto& argument : call->arguments) {
      if (const auto* output = std::get_if<KernelCall::Output>(&argument))
        types.push_back({output->dtype, output->shape});
    }
    return types;
  }

  std::vector<Tensor> values(Tensors /*in*/, const Evaluation& /*asked*/) const {
    raise(ErrorKind::unsupported, "interpret: the kernel {} runs only on a device", attributes());
  }

  Values derivatives(const Pullbacks& /*asked*/) const {
    raise(ErrorKind::unsupported, "the kernel {} has no derivative; give it one with custom_vjp",
          attributes());
  }

  std::string attributes() const { return quoted_in_hex(call->source.name); }
};

}  // namespace outlive::detail::ops
