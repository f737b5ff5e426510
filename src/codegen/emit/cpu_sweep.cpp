// A block is a task for one thread: some rows, or a part of some. The innermost loop has no
// division and no guard, so that the compiler vectorises it. Reductions put their terms in an
// array, and add that up pairwise in every numerics. Only the sums of a matrix times a vector may
// keep running totals instead, with which they are bound by memory.

#include <numeric>

#include "codegen/emit/body.hpp"

namespace outlive::detail::codegen {
namespace {

// A task of so many elements takes a few microseconds.
constexpr std::int64_t task_size = 8192;
constexpr std::int64_t max_lanes = 1024;

// The running totals of a row, which stay in registers.
constexpr std::int64_t running_lanes = 32;

template <class Kind>
bool is_running(const Node& node) {
  const auto* reduction = node.if_is<Kind>();
  return reduction != nullptr && reduction->running;
}

template <class Kind>
bool has_running(const Body& body) {
  return std::ranges::any_of(body.group.roots,
                             [&](Id id) { return is_running<Kind>(body.ir[id]); });
}

// A divisor of `columns` along which every access is linear.
std::int64_t vector_lanes_for(const Body& body, const Extent& columns) {
  std::int64_t period = multiple_of(columns);
  for (const Id id : body.group.roots) {
    if (domain(body.ir, id) != body.group.size) continue;
    period = std::gcd(period, body.fused.roots.all.at(id).period);
  }
  if (has_running<kind::Rows>(body) && period % (running_lanes / 2) == 0)
    return std::gcd(period, running_lanes);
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
        runs_down_(has_running<kind::Columns>(body)),
        chunks_(group_.reduces_rows
                    ? columns_.most() / lanes_
                    : std::min(columns_.most(),
                               group_.band > 0 && !runs_down_ ? max_lanes : task_size) /
                          lanes_),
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
    for (const Id id : by_columns) {
      terms[id] =
          runs_down_ ? totals_for(id, chunks_ * lanes_) : array_for(id, depth_ * chunks_ * lanes_);
    }

    const auto [turn, row] = bounded_loop(down * depth_, depth_, rows_);
    row_ = row;
    for (const std::vector<Id>& round : body_.rounds()) write_round(round);
    body_.store_row(row_);
    for_each_column([&, depth = turn](const Expr& local, const Expr& column) {
      const Expr at = row_ * columns_ + column;
      for (const auto& [id, name] : terms) {
        const std::string term = body_.value(ir_[id].inputs[0], at);
        put(id, name, runs_down_ ? local : depth * (chunks_ * lanes_) + local, term, runs_down_);
      }
      body_.store_elements([&](std::int64_t /*lane*/) -> const Expr& { return at; }, 1,
                           [](std::int64_t /*lane*/) { return ""; });
    });
    body_.close();

    for (const auto& [id, name] : terms) {
      if (!runs_down_) {
        body_.line(text("fold_rows<{}>(combine::{}(), {}, lesser<I>({}, {}));", chunks_ * lanes_,
                        ir_[id].combine(), name, depth_, body_.code(Expr(rows_) - down * depth_)));
      }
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

  std::string totals_for(Id id, std::int64_t count) {
    std::string name = array_for(id, count);
    body_.line(text("for (auto& total : {}) total = {};", name, Body::identity(ir_[id])));
    return name;
  }

  void put(Id id, const std::string& array, const Expr& at, const std::string& term, bool running) {
    const std::string place = text("{}[{}]", array, body_.code(at));
    body_.line(text("{} = {};", place,
                    running ? text("op::{}({}, {})", ir_[id].combine(), place, term) : term));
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

  // With `carried`, each chunk of lanes depends on the one before.
  void for_each_column(const std::function<void(const Expr& local, const Expr& column)>& write,
                       bool carried = false) {
    if (!carried) body_.line("INDEPENDENT");
    const auto [turn, chunk] = bounded_loop(first_chunk_, chunks_, columns_ / lanes_);
    if (lanes_ > 1) body_.line("INDEPENDENT");
    const Expr lane = lanes_ > 1 ? body_.loop(lanes_) : 0;
    write(turn * lanes_ + lane, chunk * lanes_ + lane);
    if (lanes_ > 1) body_.close();
    body_.close();
  }

  void write_round(const std::vector<Id>& round) {
    const auto runs = [&](Id id) {
      return is_running<kind::Rows>(ir_[id]) && lanes_ % (running_lanes / 2) == 0;
    };
    std::map<Id, std::string> terms;
    for (const Id id : round)
      terms[id] = runs(id) ? totals_for(id, lanes_) : array_for(id, columns_.most());
    for_each_column(
        [&](const Expr& local, const Expr& column) {
          for (const auto& [id, name] : terms) {
            const std::string term = body_.value(ir_[id].inputs[0], row_ * columns_ + column);
            put(id, name, runs(id) ? local % lanes_ : local, term, runs(id));
          }
        },
        std::ranges::any_of(round, runs));
    for (const auto& [id, name] : terms) {
      const Primitive combine = ir_[id].combine();
      const Extent count = runs(id) ? Extent(lanes_) : columns_;
      body_.bind(id, body_.let(type_name(ir_[id].dtype),
                               count.fixed()
                                   ? text("pairwise<{}>(combine::{}(), {})", count, combine, name)
                                   : text("pairwise(combine::{}(), {}, {})", combine, name,
                                          body_.code(count))));
    }
  }

  Body& body_;
  const Ir& ir_;
  const Group& group_;
  Extent columns_;
  Extent rows_;
  std::int64_t lanes_;
  bool runs_down_;  // Whether the columns have running totals. Those of other bands never share a
                    // group.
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
