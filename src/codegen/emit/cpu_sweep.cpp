// A block is a task for one thread: some rows, or a part of some. The innermost loop has no
// division and no guard, so that the compiler vectorises it. Reductions put their terms in an
// array, and add that up pairwise in every numerics.

#include <numeric>

#include "codegen/emit/body.hpp"

namespace outlive::detail::codegen {
namespace {

// A task of so many elements takes a few microseconds.
constexpr std::int64_t task_size = 8192;
constexpr std::int64_t max_lanes = 1024;

// A divisor of `columns` along which every access is linear.
std::int64_t vector_lanes_for(const Body& body, const Extent& columns) {
  std::int64_t period = multiple_of(columns);
  for (const Id id : body.group.roots) {
    if (domain(body.ir, id) != body.group.size) continue;
    period = std::gcd(period, body.fused.roots.all.at(id).period);
  }
  std::int64_t lanes = std::min(period, max_lanes);
  while (period % lanes != 0) --lanes;
  return lanes < 4 ? 1 : lanes;
}

class CpuSweep {
 public:
  explicit CpuSweep(Body& body)
      : body_(body),
        ir_(body.ir),
        group_(body.group),
        columns_(group_.columns != 0 ? group_.columns : group_.size),
        rows_(group_.size / columns_),
        lanes_(vector_lanes_for(body, columns_)),
        chunks_(group_.reduces_rows
                    ? columns_.most() / lanes_
                    : std::min(columns_.most(), group_.band > 0 ? max_lanes : task_size) / lanes_),
        depth_(group_.band > 0
                   ? group_.band
                   : std::clamp<std::int64_t>(task_size / columns_.most(), 1, rows_.most())) {}

  Function write() {
    const Extent blocks_across = ceiling(columns_ / lanes_, chunks_);
    const Extent blocks = blocks_across * ceiling(rows_, depth_);
    const Expr block = body_.variable("block", blocks);
    const Expr down = body_.named(block / blocks_across);
    first_chunk_ = body_.named(block % blocks_across) * chunks_;
    const std::vector<Id> by_columns =
        body_.stored([](const Node& node) { return node.is<kind::Columns>(); });
    std::map<Id, std::string> terms;
    for (const Id id : by_columns) terms[id] = array_for(id, depth_ * chunks_ * lanes_);

    const auto [turn, row] = bounded_loop(down * depth_, depth_, rows_);
    row_ = row;
    for (const std::vector<Id>& round : body_.rounds()) write_round(round);
    body_.store_row(row_);
    for_each_column([&, depth = turn](const Expr& local, const Expr& column) {
      const Expr at = row_ * columns_ + column;
      for (const auto& [id, name] : terms) {
        const std::string term = body_.value(ir_[id].inputs[0], at);
        body_.line(
            text("{}[{}] = {};", name, body_.code(depth * (chunks_ * lanes_) + local), term));
      }
      body_.store_elements([&](std::int64_t /*lane*/) -> const Expr& { return at; }, 1,
                           [](std::int64_t /*lane*/) { return ""; });
    });
    body_.close();

    for (const auto& [id, name] : terms) {
      body_.line(text("fold_rows<{}>(combine::{}(), {}, lesser<I>({}, {}));", chunks_ * lanes_,
                      ir_[id].combine(), name, depth_, body_.code(Expr(rows_) - down * depth_)));
      for_each_column([&, root = id, array = name](const Expr& local, const Expr& column) {
        body_.store(root, down * columns_ + column, {text("{}[{}]", array, body_.code(local))});
      });
    }
    return {.blocks = blocks};
  }

 private:
  std::string array_for(Id id, std::int64_t count) {
    std::string name = body_.fresh('t');
    body_.line(text("alignas(64) {} {}[{}];", type_name(ir_[id].dtype), name, count));
    return name;
  }

  // Over `count` numbers from `first` on, of those below `extent`: the turn, and the number.
  std::pair<Expr, Expr> bounded_loop(const Expr& first, std::int64_t count, const Extent& extent) {
    const std::string turn = body_.fresh('j');
    const std::string limit =
        multiple_of(extent) % count == 0
            ? std::to_string(count)
            : text("lesser<I>({}, {})", count, body_.code(Expr(extent) - first));
    body_.open(text("for (I {0} = 0, end = {1}; {0} < end; ++{0})", turn, limit));
    return {Expr::variable(turn, count),
            body_.variable(text("{} + {}", body_.code(first), turn), extent)};
  }

  void for_each_column(const std::function<void(const Expr& local, const Expr& column)>& write) {
    body_.line("INDEPENDENT");
    const auto [turn, chunk] = bounded_loop(first_chunk_, chunks_, columns_ / lanes_);
    if (lanes_ > 1) body_.line("INDEPENDENT");
    const Expr lane = lanes_ > 1 ? body_.loop(lanes_) : 0;
    write(turn * lanes_ + lane, chunk * lanes_ + lane);
    if (lanes_ > 1) body_.close();
    body_.close();
  }

  void write_round(const std::vector<Id>& round) {
    std::map<Id, std::string> terms;
    for (const Id id : round) terms[id] = array_for(id, columns_.most());
    for_each_column([&](const Expr& local, const Expr& column) {
      for (const auto& [id, name] : terms) {
        const std::string term = body_.value(ir_[id].inputs[0], row_ * columns_ + column);
        body_.line(text("{}[{}] = {};", name, body_.code(local), term));
      }
    });
    for (const auto& [id, name] : terms) {
      const Primitive combine = ir_[id].combine();
      body_.bind(id, body_.let(type_name(ir_[id].dtype),
                               columns_.fixed() ? text("pairwise<{}>(combine::{}(), {})", columns_,
                                                       combine, name)
                                                : text("pairwise(combine::{}(), {}, {})", combine,
                                                       name, body_.code(columns_))));
    }
  }

  Body& body_;
  const Ir& ir_;
  const Group& group_;
  Extent columns_;
  Extent rows_;
  std::int64_t lanes_;
  std::int64_t chunks_;  // Of a row, in one task.
  std::int64_t depth_;   // Rows in one task.
  Expr first_chunk_;
  Expr row_;
};

}  // namespace

Part cpu_sweep(Body body) {
  Function function = CpuSweep(body).write();
  const std::string title = body.group.title();
  return std::move(body).finish(std::move(function), title);
}

}  // namespace outlive::detail::codegen
