// Attention as products and a softmax. The queries of the heads that share a k are the rows of one
// matrix, so the sums over those heads come with the products.

#include <algorithm>
#include <limits>

#include "backend/dnn/lowering.hpp"
#include "backend/dnn/softmax.hpp"

namespace outlive::detail::neural {
namespace {

// How many scores are held at once.
constexpr std::int64_t block_size = std::int64_t{1} << 24;

// Some whole matrices, or some rows of one.
struct Block {
  std::int64_t first_matrix;
  std::int64_t matrices;
  std::int64_t first_row;
  std::int64_t rows;

  View matrices_of(const View& all) const {
    return all.slice(0, first_matrix, first_matrix + matrices);
  }
  View rows_of(const View& all) const {
    return matrices_of(all).slice(1, first_row, first_row + rows);
  }
};

// The arguments are the query, the key, how far before and after itself a query sees, and 0 in the
// scores' dtype. With a bias they go on with where its row starts, the offset in that, and its
// table.
Value score_bias(Arguments arguments) {
  const auto [query, key, before, after, zero] = unpack<5>(arguments);
  const Value bias =
      arguments.size() > 5 ? gather(arguments[7], arguments[5] + arguments[6]) : zero;
  return where((key < query - before) | (key > query + after),
               -std::numeric_limits<double>::infinity(), bias);
}

class Products {
 public:
  Products(Runner& runner, const Attending& attention, const RepairKernel& kernel)
      : runner_(runner),
        repair_kernel_(kernel),
        attention_(attention),
        dtype_(accumulator_of(attention.q.dtype())),
        matrices_(attention.batch() * attention.k.shape()[1]),
        rows_(attention.heads() / attention.k.shape()[1] * attention.queries()),
        keys_(attention.keys()),
        block_rows_(std::clamp<std::int64_t>(block_size / keys_, 1, rows_)),
        block_matrices_(std::clamp<std::int64_t>(block_size / (rows_ * keys_), 1, matrices_)),
        q_(stage(attention_.q, Access::read)),
        k_(stage(attention_.k, Access::read)),
        v_(stage(attention_.v, Access::read)),
        weights_(allocate_block()) {
    if (attention.bias) attention_.bias = runner.stage(*attention.bias, Access::read, {}, dtype_);
    if (attention.may_hide_keys()) describe_rows();
  }

  void forward() {
    const View y = stage(attention_.y, Access::write);
    std::optional<View> logsumexp;
    if (attention_.logsumexp) {
      attention_.logsumexp = runner_.stage(*attention_.logsumexp, Access::write);
      logsumexp = attention_.logsumexp->view({matrices_, rows_, 1});
    }
    for_each_block([&](const Block& block) {
      const View weights = weigh(block, logsumexp ? block.rows_of(*logsumexp) : View());
      runner_.multiply({weights, block.matrices_of(v_), block.rows_of(y)});
    });
    repair(attention_, repair_kernel_);
  }

  void backward() {
    Attending::Gradients& gradients = *attention_.gradients;
    const View dy = stage(gradients.dy, Access::read);
    const View dq = stage(gradients.dq, Access::write);
    const View dk = stage(gradients.dk, Access::write);
    const View dv = stage(gradients.dv, Access::write);
    const View kept =
        gradients.dbias ? runner_.allocate(dtype_, {matrices_, rows_, keys_}) : allocate_block();
    const double scale = attention_.factor();
    for_each_block([&](const Block& block) {
      const View weights = weigh(block, {});
      const View ds = gradients.dbias ? block.rows_of(kept) : kept.view(weights.shape());
      const double earlier = block.first_row == 0 ? 0 : 1;
      runner_.multiply(
          {weights.transpose(), block.rows_of(dy), block.matrices_of(dv), 1.0, earlier});
      runner_.multiply({block.rows_of(dy), block.matrices_of(v_).transpose(), ds});
      // `repair` does not see to the gradient of the bias, so for that ds itself must be right.
      softmax_backward(runner_, {weights, ds, ds, -1},
                       gradients.dbias ? bias_for(block) : ScoreBias());
      runner_.multiply({ds, block.matrices_of(k_), block.rows_of(dq), scale});
      runner_.multiply({ds.transpose(), block.rows_of(q_), block.matrices_of(dk), scale, earlier});
    });
    if (gradients.dbias) runner_.sum(kept.view(attention_.scores_shape()), *gradients.dbias);
    if (!attention_.may_hide_keys()) return;
    stage(attention_.y, Access::read);
    attention_.logsumexp = runner_.stage(*attention_.logsumexp, Access::read);
    repair(attention_, repair_kernel_);
  }

 private:
  // Replaces an operand by its staged form, and returns that as matrices.
  View stage(View& view, Access access) {
    const std::int64_t features = view.shape()[3];
    view = runner_.stage(view, access, {}, dtype_);
    return view.view({matrices_, view.size() / matrices_ / features, features});
  }

  View allocate_block() { return runner_.allocate(dtype_, {block_matrices_, block_rows_, keys_}); }

  void for_each_block(const auto& visit) const {
    for (std::int64_t matrix = 0; matrix < matrices_; matrix += block_matrices_) {
      for (std::int64_t row = 0; row < rows_; row += block_rows_) {
        visit(Block{matrix, std::min(block_matrices_, matrices_ - matrix), row,
                    std::min(block_rows_, rows_ - row)});
      }
    }
  }

  Shape bias_strides() const {
    return attention_.bias ? attention_.bias->broadcast(attention_.scores_shape()).strides()
                           : Shape{0, 0, 0, 0};
  }

  // Writes down each row's query and the start of its bias, which a block would have to divide for.
  void describe_rows() {
    const Shape shape{attention_.batch(), attention_.heads(), attention_.queries()};
    const Shape strides = bias_strides();
    row_queries_ = runner_.allocate(DType::i64, {matrices_, rows_, 1});
    row_biases_ = runner_.allocate(DType::i64, {matrices_, rows_, 1});
    runner_.map(
        {"attention rows", unchanged},
        {codegen::Counter{{0, 0, 1}}, codegen::Counter{{strides[0], strides[1], strides[2]}}},
        {row_queries_.view(shape), row_biases_.view(shape)});
  }

  ScoreBias bias_for(const Block& block) const {
    if (!attention_.may_hide_keys()) return {};
    LoopOperands operands{block.rows_of(row_queries_), codegen::Counter{{0, 0, 1}},
                          Scalar(attention_.before().value_or(attention_.queries())),
                          Scalar(attention_.after().value_or(keys_)), computed_as(dtype_, 0)};
    if (const auto& bias = attention_.bias) {
      operands.insert(operands.end(),
                      {block.rows_of(row_biases_), codegen::Counter{{0, 0, bias_strides()[3]}},
                       codegen::Table{bias->view({bias->size()})}});
    }
    return {std::move(operands), score_bias};
  }

  // The softmax of a block's scores.
  View weigh(const Block& block, const View& logsumexp) {
    View weights = weights_.view({block.matrices, block.rows, keys_});
    runner_.multiply(
        {block.rows_of(q_), block.matrices_of(k_).transpose(), weights, attention_.factor()});
    attention_softmax(runner_, {weights, weights, -1}, bias_for(block), logsumexp);
    return weights;
  }

  Runner& runner_;
  const RepairKernel& repair_kernel_;
  Attending attention_;
  DType dtype_;
  std::int64_t matrices_;
  std::int64_t rows_;
  std::int64_t keys_;
  std::int64_t block_rows_;
  std::int64_t block_matrices_;
  View q_;
  View k_;
  View v_;
  View weights_;
  View row_queries_;
  View row_biases_;
};

}  // namespace

void lower(Runner& runner, const Attending& attention, const RepairKernel& kernel) {
  const auto& gradients = attention.gradients;
  if (attention.q.size() > 0) {
    Products products(runner, attention, kernel);
    gradients ? products.backward() : products.forward();
  } else if (gradients) {
    runner.clear(gradients->dk);
    runner.clear(gradients->dv);
    runner.clear(gradients->dbias);
  }
}

}  // namespace outlive::detail::neural
