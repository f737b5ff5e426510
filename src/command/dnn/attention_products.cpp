// Attention as products and a softmax. The queries of the heads that share a k are the rows of one
// matrix, so the sums over those heads come with the products.

#include <algorithm>

#include "command/dnn/attention.hpp"
#include "command/dnn/runner.hpp"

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

class Products {
 public:
  Products(Runner& runner, const Attending& attention)
      : runner_(runner),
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
  }

  void forward() {
    const View y = stage(attention_.y, Access::write);
    std::optional<View> logsumexp;
    if (attention_.logsumexp) {
      attention_.logsumexp = runner_.stage(*attention_.logsumexp, Access::write);
      logsumexp = attention_.logsumexp->view({matrices_, rows_});
    }
    for_each_block([&](const Block& block) {
      const View weights = weigh(block, logsumexp ? address(block.rows_of(*logsumexp)) : nullptr);
      runner_.multiply({weights, block.matrices_of(v_), block.rows_of(y)});
    });
    repair(runner_, attention_);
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
      const View weights = weigh(block, nullptr);
      const View ds = gradients.dbias ? block.rows_of(kept) : kept.view(weights.shape());
      const double earlier = block.first_row == 0 ? 0 : 1;
      runner_.multiply(
          {weights.transpose(), block.rows_of(dy), block.matrices_of(dv), 1.0, earlier});
      runner_.multiply({block.rows_of(dy), block.matrices_of(v_).transpose(), ds});
      // `repair` does not see to the gradient of the bias, so for that ds itself must be right.
      if (gradients.dbias) mask(block, ds, /*gradients=*/true);
      runner_.fold(pass::SoftmaxBackward{{}, address(weights), address(ds), address(ds)}, dtype_,
                   lines_of(block), 0);
      if (gradients.dbias) mask(block, ds, /*gradients=*/true);
      runner_.multiply({ds, block.matrices_of(k_), block.rows_of(dq), scale});
      runner_.multiply({ds.transpose(), block.rows_of(q_), block.matrices_of(dk), scale, earlier});
    });
    if (gradients.dbias) {
      sum_into(kept.view({attention_.batch(), attention_.heads(), attention_.queries(), keys_}),
               *gradients.dbias);
    }
    if (!attention_.may_hide_keys()) return;
    stage(attention_.y, Access::read);
    attention_.logsumexp = runner_.stage(*attention_.logsumexp, Access::read);
    repair(runner_, attention_);
  }

 private:
  // Replaces an operand by its staged form, and returns that as matrices.
  View stage(View& view, Access access) {
    const std::int64_t features = view.shape()[3];
    view = runner_.stage(view, access, {}, dtype_);
    return view.view({matrices_, view.size() / matrices_ / features, features});
  }

  View allocate_block() { return runner_.allocate(dtype_, {block_matrices_, block_rows_, keys_}); }

  pass::Sets lines_of(const Block& block) const {
    return {.outer = block.matrices * block.rows, .columns = keys_};
  }

  void for_each_block(const auto& visit) const {
    for (std::int64_t matrix = 0; matrix < matrices_; matrix += block_matrices_) {
      for (std::int64_t row = 0; row < rows_; row += block_rows_) {
        visit(Block{matrix, std::min(block_matrices_, matrices_ - matrix), row,
                    std::min(block_rows_, rows_ - row)});
      }
    }
  }

  void mask(const Block& block, const View& scores, bool gradients) {
    runner_.map(pass::Mask{.sight = sight_of(attention_),
                           .scores = address(scores),
                           .first_row = block.first_matrix * rows_ + block.first_row,
                           .gradients = gradients},
                dtype_, scores.size(), keys_);
  }

  // The softmax of a block's scores.
  View weigh(const Block& block, void* logsumexp) {
    View weights = weights_.view({block.matrices, block.rows, keys_});
    runner_.multiply(
        {block.rows_of(q_), block.matrices_of(k_).transpose(), weights, attention_.factor()});
    if (attention_.may_hide_keys()) mask(block, weights, /*gradients=*/false);
    runner_.fold(pass::Softmax{.x = address(weights),
                               .y = address(weights),
                               .may_be_masked = true,
                               .logsumexp = {logsumexp}},
                 dtype_, lines_of(block), 0);
    return weights;
  }

  // Sums over each axis that `to` lacks.
  void sum_into(View terms, const View& to) {
    for (std::size_t axis = 0; axis < to.rank(); ++axis) {
      Shape shape = terms.shape();
      if (shape[axis] == to.shape()[axis]) continue;
      const pass::Sets sets{extent_of(shape, 0, axis), shape[axis], extent_of(shape, axis + 1)};
      shape[axis] = 1;
      const View sums = runner_.allocate(dtype_, shape);
      runner_.fold(pass::SumChannels{{}, address(terms), {address(sums)}}, dtype_, sets, 0);
      terms = sums;
    }
    runner_.convert(terms, to);
  }

  Runner& runner_;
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
};

}  // namespace

void lower(Runner& runner, const Attending& attention) {
  const auto& gradients = attention.gradients;
  if (attention.q.size() > 0) {
    Products products(runner, attention);
    gradients ? products.backward() : products.forward();
  } else if (gradients) {
    runner.clear(gradients->dk);
    runner.clear(gradients->dv);
    runner.clear(gradients->dbias);
  }
}

}  // namespace outlive::detail::neural
