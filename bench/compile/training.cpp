// Training steps beside those of other tools, and in `exact` beside our own `repeatable`.

#include <iostream>
#include <list>
#include <thread>

#include "compile/models.hpp"
#include "compile/rival.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

struct Terms {
  std::string row;
  Model model;
  std::string unit;
  std::vector<std::string> tools;  // As baseline.py names them.
  int steps = 0;                   // In a sample.
  int rounds = 12;
};

// Our step beside the same in each of some tools. The fastest of those is the baseline.
class Contest {
 public:
  // Starts the tools, which compile while we do.
  Contest(Suite& suite, Terms terms, std::string device)
      : suite_(suite),
        terms_(std::move(terms)),
        device_(std::move(device)),
        problem_(Problem::of(terms_.model)) {
    if (suite.only_ours) return;
    const auto path = suite.scratch / std::filesystem::path(terms_.row).filename();
    problem_.write(path);
    for (const std::string& tool : terms_.tools) others_.push_back({tool});
    with_each_other([&](Other& other) {
      other.rival = std::make_unique<Rival>(suite, other.tool, device_, path);
    });
  }

  const std::string& row() const { return terms_.row; }

  // A device for each row, so that a fault in one leaves the others' states valid.
  void compile() {
    ours_.emplace(suite_, row(), problem_, ol::Device::open(device_),
                  terms_.model.in_bf16 ? ol::Numerics::fast : ol::Numerics::repeatable);
  }

  void await_others() {
    with_each_other([&](Other& other) { other.report = other.rival->answer(); });
    await_spares(ours_->device());
  }

  void measure() {
    // The tools are timed in any case, since a run is dear. One that disagrees is no baseline.
    Row result{row(), terms_.unit, ""};
    const auto ours = [&](int steps) { return time_of([&] { ours_->run(steps); }); };
    for (int round = 0; round < terms_.rounds; ++round) {
      if (round % 2 == 0) result.ours.push_back(sample(ours));
      with_each_other([&](Other& other) {
        other.samples.push_back(sample([&](int steps) { return other.rival->run(steps); }));
      });
      if (round % 2 != 0) result.ours.push_back(sample(ours));
      others_.reverse();
    }
    result.figures["ours_gib"] = static_cast<double>(ours_->peak_bytes()) * 0x1p-30;
    with_each_other([&](const Other& other) { enter(result, other); });
    suite_.print(result, ours_->device());
  }

 private:
  struct Other {
    std::string tool;
    std::unique_ptr<Rival> rival{};
    nlohmann::json report{};
    Samples samples{};
  };

  // Drops those for which it throws.
  void with_each_other(const std::function<void(Other&)>& work) {
    for (auto other = others_.begin(); other != others_.end();) {
      const bool done = suite_.attempt(row() + ", " + other->tool, [&] { work(*other); });
      other = done ? std::next(other) : others_.erase(other);
    }
  }

  // The card is slower for some milliseconds after a change of context, and on the CPU the last
  // side's threads spin for up to 200 ms.
  Seconds sample(const std::function<Seconds(int)>& run) const {
    if (device_ == "cpu" && !others_.empty()) std::this_thread::sleep_for(250ms);
    run(std::max(terms_.steps / 5, 1));
    return run(terms_.steps) / terms_.steps;
  }

  void enter(Row& result, const Other& other) const {
    result.figures[other.tool] = result.in_unit(median_of(other.samples));
    if (const double bytes = other.report.at("peak_bytes"); bytes > 0)
      result.figures[other.tool + "_gib"] = bytes * 0x1p-30;
    problem_.require_agreement(ours_->losses(), other.report.at("losses"));
    if (!result.baseline.empty() && median_of(result.baseline) < median_of(other.samples)) return;
    result.baseline = other.samples;
    result.baseline_is = other.report.at("title");
  }

  Suite& suite_;
  Terms terms_;
  std::string device_;
  Problem problem_;
  std::optional<Training> ours_;
  std::list<Other> others_;
};

// All sides of all rows get ready at once, and nothing is timed before each is ready or has gone.
void hold(Suite& suite, const std::vector<Terms>& rows, const std::string& device) {
  std::list<Contest> contests;
  for (const Terms& terms : rows)
    suite.attempt(terms.row, [&] { contests.emplace_back(suite, terms, device); });
  for (const auto stage : {&Contest::compile, &Contest::await_others, &Contest::measure}) {
    for (auto contest = contests.begin(); contest != contests.end();) {
      const bool done = suite.attempt(contest->row(), [&] { std::invoke(stage, *contest); });
      contest = done ? std::next(contest) : contests.erase(contest);
    }
  }
}

}  // namespace

void training_rows(Suite& suite) {
  // Several steps in a call are worth trying only where a step is short.
  std::vector<Terms> rows{
      {"mlp", mlp, "us", {"pytorch", "pytorch+unrolled", "jax", "jax+loop", "jax+unrolled"}, 1000},
      {"small", small, "us", {"pytorch", "pytorch+unrolled", "jax", "jax+loop"}, 100},
      {"gpt2", gpt2, "ms", {"pytorch", "jax"}, 8, 6}};
  std::erase_if(rows, [&](const Terms& each) { return !suite.session.wants("compile", each.row); });
  hold(suite, rows, suite.device);
}

void cpu_rows(Suite& suite) {
  std::vector<std::string> tools{"pytorch", "pytorch+one_thread", "pytorch+eager",
                                 "pytorch+eager+one_thread", "jax"};
  std::vector<Terms> rows;
  if (suite.session.wants("cpu", "small")) rows.push_back({"cpu/small", small, "ms", tools, 4, 6});
  tools.emplace_back("jax+loop");
  if (suite.session.wants("cpu", "mlp")) rows.push_back({"cpu/mlp", mlp, "us", tools, 500, 6});
  hold(suite, rows, "cpu");
}

void exact_row(Suite& suite) {
  if (!suite.session.wants("compile", "exact")) return;
  suite.attempt("exact", [&] {
    const Problem problem = Problem::of(small);
    const ol::Device device = ol::Device::open(suite.device);
    const Training exact(suite, "exact", problem, device, ol::Numerics::exact);
    const Training usual(suite, "exact, baseline", problem, device, ol::Numerics::repeatable);
    problem.require_agreement(exact.losses(), usual.losses());
    await_spares(device);
    Row row{"exact", "us", "the same in repeatable"};
    alternate(row, 12, per_call(50, [&](int steps) { exact.run(steps); }),
              per_call(50, [&](int steps) { usual.run(steps); }));
    suite.print(row, device);
  });
}

}  // namespace bench
