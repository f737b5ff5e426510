// Library commands, by name and with their fields as keywords.

#include <map>

#include <outlive/outlive.hpp>

#include "session.hpp"

namespace outlive::python {
namespace {

using Names = std::vector<std::string_view>;

Names names_of(fft::Norm /*any*/) { return {"backward", "ortho", "forward"}; }
Names names_of(blas::Triangle /*any*/) { return {"lower", "upper"}; }
Names names_of(blas::Side /*any*/) { return {"left", "right"}; }
Names names_of(solver::Operation /*any*/) { return {"none", "transpose", "adjoint"}; }
Names names_of(tensor::Operation /*any*/) { return {"add", "multiply", "max", "min"}; }
Names names_of(tensor::Provider /*any*/) { return {"outlive", "cutensor"}; }
Names names_of(Location /*any*/) { return {"device", "host"}; }
Names names_of(collective::Reduction /*any*/) {
  return {"sum", "product", "max", "min", "average"};
}
Names names_of(dnn::Pool /*any*/) { return {"max", "average", "average_unpadded"}; }
Names names_of(dnn::Function /*any*/) {
  return {"identity", "relu", "gelu", "gelu_tanh", "sigmoid", "tanh", "silu", "softplus", "elu"};
}

template <class T>
void read(std::string_view name, nb::handle given, T& field) {
  if constexpr (std::is_enum_v<T>) {
    field = static_cast<T>(choose(name, nb::str(given).c_str(), names_of(field)));
  } else if (!nb::try_cast(given, field)) {
    throw nb::type_error((std::string(name) + " cannot be " + nb::repr(given).c_str()).c_str());
  }
}

void read(std::string_view /*name*/, nb::handle given, blas::Coefficient& field) {
  field = nb::cast<Scalar>(given);
}
void read(std::string_view /*name*/, nb::handle given, Index& field) {
  field = nb::cast<std::int64_t>(given);
}
void read(std::string_view /*name*/, nb::handle given, random::Key& field) {
  std::tie(field.seed, field.offset) = nb::cast<std::tuple<std::uint64_t, std::uint64_t>>(given);
}
void read(std::string_view /*name*/, nb::handle given, sparse::Matrix& field) {
  std::tie(field.pattern, field.values) = nb::cast<std::tuple<sparse::Pattern, View>>(given);
}
void read(std::string_view /*name*/, nb::handle given, Advice& field) {
  field.read_mostly = nb::cast<bool>(given[0]);
  if (const nb::object place = given[1]; !place.is_none())
    read("preferred", place, field.preferred.emplace());
  field.mapped_on_device = nb::cast<bool>(given[2]);
}
void read(std::string_view /*name*/, nb::handle given, jit::Dim3& field) {
  std::tie(field.x, field.y, field.z) =
      nb::cast<std::tuple<std::int64_t, std::int64_t, std::int64_t>>(given);
}

// Reads keywords into the fields that a list such as "a, b, c" names, one after another.
class Keywords {
 public:
  Keywords(const nb::dict& given, std::string_view names) : given_(given), names_(names) {}

  void fill(auto&... fields) {
    (fill_next(fields), ...);
    if (used_ != given_.size()) throw nb::type_error("a keyword is no field of the command");
  }

 private:
  void fill_next(auto& field) {
    const std::string name(names_.substr(0, names_.find(',')));
    names_.remove_prefix(std::min(names_.size(), name.size() + 2));
    if (const nb::handle value = PyDict_GetItemString(given_.ptr(), name.c_str())) {
      ++used_;
      if (!value.is_none()) read(name, value, field);
    }
  }

  const nb::dict& given_;
  std::string_view names_;
  std::size_t used_ = 0;
};

using Issue = void (*)(const Session&, Draft*, const nb::dict&);

// It names every field, so a command that grows fails to compile until Python has the field too.
#define OUTLIVE_COMMAND(Type, ...)                                          \
  {#Type, [](const Session& session, Draft* draft, const nb::dict& given) { \
     Type command;                                                          \
     auto& [__VA_ARGS__] = command;                                         \
     Keywords(given, #__VA_ARGS__).fill(__VA_ARGS__);                       \
     issue(session, draft, [&](Job& job) { job.add(command); });            \
   }}

const std::map<std::string, Issue>& commands() {
  static const std::map<std::string, Issue> all{
      OUTLIVE_COMMAND(Fill, to, value),
      OUTLIVE_COMMAND(Copy, source, to),
      OUTLIVE_COMMAND(Cast, source, to),
      OUTLIVE_COMMAND(Prefetch, view, to),
      OUTLIVE_COMMAND(Advise, view, advice),
      OUTLIVE_COMMAND(If, condition, then, otherwise),
      OUTLIVE_COMMAND(While, condition, body, max_turns),
      OUTLIVE_COMMAND(jit::Launch, kernel, grid, block, arguments, shared_bytes, cooperative,
                      cluster, trusted),
      OUTLIVE_COMMAND(blas::Trsm, a, b, triangle, side, unit_diagonal, alpha),
      OUTLIVE_COMMAND(blas::Dot, x, y, result, conjugate),
      OUTLIVE_COMMAND(blas::Nrm2, x, result),
      OUTLIVE_COMMAND(fft::Forward, source, to, last_axes, norm),
      OUTLIVE_COMMAND(fft::Inverse, source, to, last_axes, norm),
      OUTLIVE_COMMAND(solver::Lu, a, factors, pivots),
      OUTLIVE_COMMAND(solver::LuSolve, factors, pivots, b, x, operation),
      OUTLIVE_COMMAND(solver::Cholesky, a, factor, triangle),
      OUTLIVE_COMMAND(solver::CholeskySolve, factor, b, x, triangle),
      OUTLIVE_COMMAND(solver::Qr, a, q, r),
      OUTLIVE_COMMAND(solver::Svd, a, u, s, vh),
      OUTLIVE_COMMAND(solver::Eigh, a, values, vectors, triangle),
      OUTLIVE_COMMAND(solver::GeneralizedEigh, a, b, values, vectors, triangle),
      OUTLIVE_COMMAND(sparse::Spmv, a, x, y, alpha, beta),
      OUTLIVE_COMMAND(sparse::Spmm, a, b, c, alpha, beta),
      OUTLIVE_COMMAND(sparse::Spgemm, a, b, c),
      OUTLIVE_COMMAND(sparse::TriangularSolve, a, b, x, triangle, unit_diagonal),
      OUTLIVE_COMMAND(sparse::ToDense, source, to),
      OUTLIVE_COMMAND(sparse::FromDense, source, to),
      OUTLIVE_COMMAND(tensor::Einsum, subscripts, operands, to, alpha, beta, allow_tf32, provider),
      OUTLIVE_COMMAND(tensor::Reduce, source, to, axes, operation, alpha, beta, provider),
      OUTLIVE_COMMAND(random::Integers, to, low, high, key, state),
      OUTLIVE_COMMAND(random::Uniform, to, low, high, key, state),
      OUTLIVE_COMMAND(random::Normal, to, mean, deviation, key, state),
      OUTLIVE_COMMAND(random::LogNormal, to, mean, deviation, key, state),
      OUTLIVE_COMMAND(random::Exponential, to, scale, key, state),
      OUTLIVE_COMMAND(random::Cauchy, to, median, scale, key, state),
      OUTLIVE_COMMAND(random::Gamma, to, shape, scale, key, state),
      OUTLIVE_COMMAND(random::Beta, to, a, b, key, state),
      OUTLIVE_COMMAND(random::Poisson, to, mean, key, state),
      OUTLIVE_COMMAND(random::Discrete, to, weights, key, state),
      OUTLIVE_COMMAND(dnn::Convolution, x, weight, y, bias, padding, stride, dilation, groups,
                      activation, allow_tf32),
      OUTLIVE_COMMAND(dnn::ConvolutionInputGradient, weight, dy, dx, padding, stride, dilation,
                      groups, allow_tf32),
      OUTLIVE_COMMAND(dnn::Pooling, x, y, pool, window, padding, stride, dilation, ceil_mode),
      OUTLIVE_COMMAND(dnn::Softmax, x, y, axis, log),
      OUTLIVE_COMMAND(dnn::BatchNorm, x, y, weight, bias, running_mean, running_variance, training,
                      momentum, epsilon),
      OUTLIVE_COMMAND(dnn::LayerNorm, x, y, weight, bias, last_axes, epsilon),
      OUTLIVE_COMMAND(dnn::GroupNorm, x, y, weight, bias, groups, epsilon),
      OUTLIVE_COMMAND(dnn::RmsNorm, x, y, weight, last_axes, epsilon),
      OUTLIVE_COMMAND(dnn::Attention, q, k, v, y, logsumexp, bias, scale, causal, window),
      OUTLIVE_COMMAND(collective::AllReduce, world, source, to, reduction),
      OUTLIVE_COMMAND(collective::Broadcast, world, data, root),
      OUTLIVE_COMMAND(collective::Reduce, world, source, to, root, reduction),
      OUTLIVE_COMMAND(collective::AllGather, world, source, to),
      OUTLIVE_COMMAND(collective::ReduceScatter, world, source, to, reduction),
      OUTLIVE_COMMAND(collective::AllToAll, world, source, to, source_counts, to_counts),
      OUTLIVE_COMMAND(collective::Send, world, source, peer),
      OUTLIVE_COMMAND(collective::Receive, world, to, peer),
  };
  return all;
}

bool suits_gemm(const View& view) {
  const Shape& strides = view.strides();
  const bool floating = view.dtype() <= DType::bf16 || view.dtype() == DType::complex64 ||
                        view.dtype() == DType::complex128;
  return floating && view.rank() == 2 &&
         ((strides[1] == 1 && strides[0] >= view.shape()[1]) ||
          (strides[0] == 1 && strides[1] >= view.shape()[0]));
}

// `a @ b` in one call, for plain matrices. Small products are bound by the calls around them.
std::optional<View> multiply(const Session& session, Draft* draft, const View& a, const View& b) {
  if (a.dtype() != b.dtype() || !suits_gemm(a) || !suits_gemm(b) || a.shape()[1] != b.shape()[0])
    return std::nullopt;
  const blas::Gemm product{a, b, allocate(session, draft, a.dtype(), {a.shape()[0], b.shape()[1]})};
  issue(session, draft, [&](Job& job) { job.add(product); });
  return product.c;
}

using Indices = nb::ndarray<const std::int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <auto make>
sparse::Pattern pattern(const Session& session, const Shape& shape, const Indices& first,
                        const Indices& second) {
  return make(session.device(), shape, std::span(first.data(), first.size()),
              std::span(second.data(), second.size()));
}

}  // namespace

void bind_commands(nb::module_& module) {
  using sparse::Pattern;
  nb::class_<Pattern>(module, "Pattern")
      .def_static("csr", pattern<Pattern::csr>, Waits())
      .def_static("coo", pattern<Pattern::coo>, Waits())
      .def_static("of_product", Pattern::of_product, Waits())
      .def_static("of_nonzeros",
                  [](const View& dense) {
                    return pending(interruptibly([&] { return Pattern::of_nonzeros(dense); }));
                  })
      .def("shape", &Pattern::shape)
      .def("size", &Pattern::size)
      .def("transpose", &Pattern::transpose, Blocks());

  module.def(
      "issue",
      [](const Session& session, Draft* draft, const std::string& name, const Record& fields) {
        commands().at(name)(session, draft, fields);
      },
      "session"_a, "draft"_a.none(), "name"_a, "fields"_a);
  module.def("launch_graph", [](Draft& draft, const Graph& graph) {
    draft.change([&](Job& job) { job.add(graph); });
  });
  module.def("multiply", multiply, "session"_a, "draft"_a.none(), "a"_a, "b"_a);
  module.def("einsum_shape", [](const std::string& subscripts, const std::vector<Shape>& shapes) {
    return tensor::einsum_shape(subscripts, shapes);
  });
}

}  // namespace outlive::python
