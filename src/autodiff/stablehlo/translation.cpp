// The ops of the tape that have one result, in StableHLO.

#include "autodiff/stablehlo/translation.hpp"

#include "autodiff/ops/all.hpp"
#include "autodiff/stablehlo/elementwise.hpp"
#include "autodiff/stablehlo/philox.hpp"

namespace outlive::detail::mlir {
namespace {

constexpr const char* highest_precision =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

std::string pairs(const Shape& low, const Shape& high) {
  std::string rows;
  for (std::size_t axis = 0; axis < low.size(); ++axis)
    rows += text("{}[{}, {}]", axis == 0 ? "" : ", ", low[axis], high[axis]);
  return text("dense<[{}]> : tensor<{}x2xi64>", rows, low.size());
}

// Translates one node.
struct Translation {
  Name operator()(const ops::Elementwise& op) const { return elementwise(block, op.function, in); }
  Name operator()(const ops::Convert& /*op*/) const { return block.convert(in[0], out.dtype); }
  Name operator()(const ops::Bitcast& /*op*/) const { return bitcast(block, in[0], out.dtype); }
  Name operator()(const ops::Reshape& /*op*/) const { return block.reshape(in[0], out.shape); }
  Name operator()(const ops::Given& /*op*/) const { return in[0]; }
  Name operator()(const ops::Custom& /*op*/) const { return in[0]; }
  Name operator()(
      const OneOf<ops::Composite, ops::Identity, ops::GiveExtent, ops::Result> auto& /*op*/) const {
    return in[0];
  }
  Name operator()(const ops::ReadExtent& op) const { return block.constant(op.extent.value()); }
  Name operator()(const ops::Constant& op) const { return block.constant(op.tensor); }
  Name operator()(const ops::Filled& op) const { return block.filled(op.element, out.shape); }
  Name operator()(const ops::Arange& /*op*/) const {
    return block.add("iota", {}, out, "iota_dimension = 0 : i64");
  }
  Name operator()(const ops::Flip& op) const {
    return block.add("reverse", in, out, "dimensions = " + array(Shape{op.axis}));
  }

  Name operator()(const ops::Uniform& op) const {
    const Name keys = block.reshape(in[0], {count_of(in[0].type.shape) / 2, 2});
    const std::int64_t each = count_of(op.type.shape).value();
    std::vector<Name> draws;
    draws.reserve(keys.type.shape[0]);
    for (std::int64_t row = 0; row < keys.type.shape[0]; ++row)
      draws.push_back(
          uniform(block, block.reshape(block.slice(keys, 0, row, 1), {2}), {out.dtype, {each}}));
    if (draws.empty()) return block.constant(Tensor::filled(out.dtype, out.shape));
    return block.reshape(
        block.add("concatenate", draws, {out.dtype, {count_of(out.shape)}}, "dimension = 0 : i64"),
        out.shape);
  }

  Name operator()(const ops::Permute& op) const { return block.transpose(in[0], op.order); }
  Name operator()(const ops::Broadcast& /*op*/) const { return block.broadcast(in[0], out.shape); }

  Name operator()(const ops::Slice& op) const {
    return block.slice(in[0], op.run.axis, op.run.begin.value(), op.run.count.value(), op.run.step);
  }

  Name operator()(const ops::Pad& op) const {
    const auto only = [&](std::int64_t amount) {
      std::vector<std::int64_t> amounts(out.shape.size());
      amounts[op.run.axis] = amount;
      return array(amounts);
    };
    return block.add("pad", {in[0], block.constant(Tensor::filled(out.dtype, {}))}, out,
                     text("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}",
                          only(op.run.begin.value()), only((op.extent - op.run.end()).value()),
                          only(op.run.step - 1)));
  }

  Name operator()(const ops::Concatenate& op) const {
    return block.add("concatenate", in, out, text("dimension = {} : i64", op.axis));
  }

  Name operator()(const ops::Sum& op) const {
    return reduce("reduce", "add", 0, "dimensions = " + array(op.reduced.axes));
  }

  Name operator()(const ops::Extreme& op) const {
    // A cast saturates, so for integers these are the ends of the range.
    const double start = !op.greatest ? infinity : out.dtype == DType::boolean ? 0 : -infinity;
    return reduce("reduce", op.greatest ? "maximum" : "minimum", start,
                  "dimensions = " + array(op.reduced.axes));
  }

  Name operator()(const ops::Cumulative& op) const {
    if (count_of(out.shape) == 0) return in[0];
    const Shape ones = ones_like(out.shape).value();
    const Shape high(std::vector<std::int64_t>(ones.size()));
    return reduce("reduce_window", facts_of(op.combine).stablehlo,
                  op.combine == Primitive::add ? 0 : 1,
                  text("window_dimensions = {}, padding = {}",
                       array(resized(ones, op.axis, out.shape[op.axis])),
                       pairs(resized(high, op.axis, out.shape[op.axis] - 1), high)));
  }

  Name operator()(const ops::Pool& op) const {
    const auto all = [](std::int64_t leading, const Shape& spatial) {
      return preceded(leading, preceded(leading, spatial)).value();
    };
    const ops::Windows& windows = op.windows;
    return reduce(
        "reduce_window", op.greatest ? "maximum" : "add", op.greatest ? -infinity : 0,
        text("window_dimensions = {}, window_strides = {}, window_dilations = {}, padding = {}",
             array(all(1, windows.window)), array(all(1, windows.stride)),
             array(all(1, windows.dilation)),
             pairs(all(0, windows.padding), all(0, windows.padding))));
  }

  Name operator()(const ops::Gather& op) const {
    const auto [axis, batch, bounded] = op.indexing;
    Shape sizes = in[0].type.shape;
    if (count_of(out.shape) == 0) return block.constant(Tensor::filled(out.dtype, out.shape));
    for (std::size_t each = 0; each < batch; ++each) sizes[each] = 1;
    return block.add("gather", in, out,
                     text("dimension_numbers = #stablehlo.gather<offset_dims = [{0}], "
                          "collapsed_slice_dims = [{1}], operand_batching_dims = [{2}], "
                          "start_indices_batching_dims = [{2}], start_index_map = [{1}], "
                          "index_vector_dim = {3}>, slice_sizes = {4}",
                          whole_axes(op.indexing, out.shape), axis, listed(counting(0, batch)),
                          in[1].type.shape.size(), array(resized(sizes, axis, 1))));
  }

  Name operator()(const ops::Scatter& op) const {
    const Name updates = wide(in[0]);
    const DType dtype = updates.type.dtype;
    return block.convert(scatter(op.indexing, block.filled(op.start(dtype), out.shape), updates,
                                 block.combining(facts_of(op.combine).stablehlo, dtype)),
                         out.dtype);
  }

  Name operator()(const ops::Store& op) const {
    const Type element{out.dtype, {}};
    return scatter(op.indexing, in[0], in[2],
                   block.region(std::array{element, element},
                                [](std::span<const Name> pair) { return std::vector{pair[1]}; }));
  }

  Name operator()(const ops::Matmul& /*op*/) const {
    const std::size_t batch = out.shape.size() - 2;
    return product("dot_general", in[0], in[1],
                   text("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{0}], "
                        "rhs_batching_dimensions = [{0}], "
                        "lhs_contracting_dimensions = [{1}], rhs_contracting_dimensions = [{2}]>",
                        listed(counting(0, batch)), batch + 1, batch));
  }

  // Each gradient is a convolution too, in which the stride has become a dilation.
  Name operator()(const ops::Convolution& op) const {
    const ops::Windows& windows = op.windows;
    const std::size_t rank = windows.input.size();
    const std::vector<std::int64_t> ones(rank, 1);
    Shape low = windows.padding;
    Shape high = windows.padding;
    for (std::size_t axis = 0; axis < rank && op.computed != ops::Convolution::result; ++axis) {
      const std::int64_t reach = (windows.window[axis] - 1) * windows.dilation[axis];
      const std::int64_t used = (windows.output[axis] - 1) * windows.stride[axis] + 1 + reach;
      high[axis] = used - windows.input[axis] - low[axis];
      if (op.computed == ops::Convolution::weight) continue;
      low[axis] = reach - low[axis];
      high[axis] = reach - high[axis];
    }
    const auto convolve = [&](const Name& a, const Name& b, std::array<const char*, 3> roles,
                              std::span<const std::int64_t> strides,
                              std::span<const std::int64_t> of_a, const Shape& of_b) {
      const bool by_batch = op.computed == ops::Convolution::weight;
      return product(
          "convolution", a, b,
          text("dimension_numbers = #stablehlo.conv<[{1}, {0}]x[{2}, {0}]->[{3}, {0}]>, "
               "window_strides = {4}, lhs_dilation = {5}, "
               "rhs_dilation = {6}, padding = {7}, feature_group_count = {8} : i64, "
               "batch_group_count = {9} : i64",
               listed(counting(0, rank)), roles[0], roles[1], roles[2], array(strides), array(of_a),
               array(of_b), pairs(low, high), by_batch ? 1 : op.groups, by_batch ? op.groups : 1));
    };
    if (op.computed == ops::Convolution::result) {
      return convolve(in[0], in[1], {"b, f", "o, i", "b, f"}, windows.stride, ones,
                      windows.dilation);
    }
    if (op.computed == ops::Convolution::weight) {
      return convolve(in[0], in[1], {"f, b", "i, o", "f, b"}, windows.dilation, ones,
                      windows.stride);
    }
    const Shape weight = op.shapes[1].value();
    const std::int64_t outputs = weight[0] / op.groups;
    const Name grouped =
        block.transpose(block.reshape(in[0], {op.groups, outputs, count_of(weight, 1)}), {1, 0, 2});
    const Name turned =
        block.reshape(grouped, resized(resized(weight, 0, outputs), 1, op.groups * weight[1]));
    const Name reversed =
        block.add("reverse", {turned}, turned.type, "dimensions = " + array(counting(2, 2 + rank)));
    return convolve(in[1], reversed, {"b, f", "i, o", "b, f"}, ones, windows.stride,
                    windows.dilation);
  }

  Name scatter(const ops::Indexing& indexing, const Name& into, const Name& updates,
               const std::string& region) const {
    return block.add(
        "scatter", {into, in[1], updates}, into.type,
        text("scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [{0}], "
             "inserted_window_dims = [{1}], input_batching_dims = [{2}], "
             "scatter_indices_batching_dims = [{2}], scatter_dims_to_operand_dims = [{1}], "
             "index_vector_dim = {3}>",
             whole_axes(indexing, updates.type.shape), indexing.axis,
             listed(counting(0, indexing.batch)), in[1].type.shape.size()),
        region);
  }

  // Sums are kept in f32 or wider.
  Name wide(const Name& x) const {
    return is_float(x.type.dtype) ? block.convert(x, accumulator_of(x.type.dtype)) : x;
  }

  Name reduce(const char* op, std::string_view combine, double start,
              const std::string& attributes) const {
    const Name terms = wide(in[0]);
    const DType dtype = terms.type.dtype;
    return block.convert(block.add(op, {terms, block.constant(Tensor::filled(dtype, {}, start))},
                                   {dtype, out.shape}, attributes, block.combining(combine, dtype)),
                         out.dtype);
  }

  Name product(const char* op, const Name& a, const Name& b, const std::string& attributes) const {
    return block.convert(block.add(op, {wide(a), wide(b)}, {accumulator_of(out.dtype), out.shape},
                                   attributes + ", " + highest_precision),
                         out.dtype);
  }

  // The axes of what is picked that do not come from the indices.
  std::string whole_axes(const ops::Indexing& indexing, const Shape& picked) const {
    Shape axes = counting(indexing.batch, indexing.axis);
    for (const std::int64_t axis :
         counting(indexing.axis + in[1].type.shape.size() - indexing.batch, picked.size()))
      axes.push_back(axis);
    return listed(axes);
  }

  static constexpr double infinity = std::numeric_limits<double>::infinity();

  Block& block;
  std::span<const Name> in;
  const Type& out;
};

}  // namespace

Name translate(Block& block, const Op& op, std::span<const Name> operands, const Type& type) {
  return std::visit(
      [&]<class Kind>(const Kind& kind) -> Name {
        if constexpr (OneResult<Kind>) return Translation{block, operands, type}(kind);
        return {};
      },
      op.kind);
}

}  // namespace outlive::detail::mlir
