// Training steps beside those of other tools, and in `exact` beside our own `repeatable`.

#include <iostream>
#include <list>
#include <thread>

#include "compile/models.hpp"
#include "compile/rival.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

// Our step in one numerics, and the rows that report it.
struct Entrant {
  std::vector<std::string> rows;
  ol::Numerics numerics = ol::Numerics::repeatable;
};

struct Terms {
  std::string name;
  Model model;
  std::string unit;
  std::vector<std::string> tools;  // As baseline.py names them.
  int steps = 0;                   // In a sample.
  int rounds = 12;
  std::vector<Entrant> entrants{Entrant{{name}}};
};

// Our steps beside the same in each of some tools. The fastest of those is the baseline.
class Contest {
 public:
  // Starts the tools, which compile while we do.
  Contest(Suite& suite, Terms terms, std::string device)
      : suite_(suite),
        terms_(std::move(terms)),
        device_(std::move(device)),
        problem_(Problem::of(terms_.model)) {
    for (const Entrant& entrant : terms_.entrants) ours_.push_back({entrant});
    if (suite.only_ours) return;
    const auto path = suite.scratch / std::filesystem::path(terms_.name).filename();
    problem_.write(path);
    for (const std::string& tool : terms_.tools) others_.push_back({tool});
    with_each(others_, [&](Other& other) {
      other.rival = std::make_unique<Rival>(suite, other.tool, device_, path);
    });
  }

  const std::string& name() const { return terms_.name; }

  // A device for each, so that a fault in one leaves the others' states valid.
  void compile() {
    with_each(ours_, [&](Ours& ours) {
      ours.training.emplace(suite_, ours.name(), problem_, ol::Device::open(device_),
                            ours.entrant.numerics);
    });
  }

  void await_others() {
    with_each(others_, [&](Other& other) { other.report = other.rival->answer(); });
    for (const Ours& ours : ours_) await_spares(ours.training->device());
  }

  void measure() {
    // The tools are timed in any case, since a run is dear. One that disagrees is no baseline.
    const auto time_ours = [&](Ours& ours) {
      ours.samples.push_back(
          sample([&](int steps) { return time_of([&] { ours.training->run(steps); }); }));
    };
    for (int round = 0; round < terms_.rounds; ++round) {
      if (round % 2 == 0) with_each(ours_, time_ours);
      with_each(others_, [&](Other& other) {
        other.samples.push_back(sample([&](int steps) { return other.rival->run(steps); }));
      });
      if (round % 2 != 0) with_each(ours_, time_ours);
      others_.reverse();
    }
    for (const Ours& ours : ours_) print(ours);
  }

 private:
  struct Ours {
    const std::string& name() const { return entrant.rows.front(); }

    Entrant entrant;
    std::optional<Training> training{};
    Samples samples{};
  };

  struct Other {
    const std::string& name() const { return tool; }

    std::string tool;
    std::unique_ptr<Rival> rival{};
    nlohmann::json report{};
    Samples samples{};
  };

  // Drops those for which it throws.
  void with_each(auto& sides, const auto& work) {
    for (auto side = sides.begin(); side != sides.end();) {
      const bool done = suite_.attempt(name() + ", " + side->name(), [&] { work(*side); });
      side = done ? std::next(side) : sides.erase(side);
    }
  }

  // The card is slower for some milliseconds after a change of context, and on the CPU the last
  // side's threads spin for up to 200 ms.
  Seconds sample(const std::function<Seconds(int)>& run) const {
    if (device_ == "cpu" && !others_.empty()) std::this_thread::sleep_for(250ms);
    run(std::max(terms_.steps / 5, 1));
    return run(terms_.steps) / terms_.steps;
  }

  void print(const Ours& ours) const {
    Row result{"", terms_.unit, "", ours.samples};
    result.figures["ours_gib"] = static_cast<double>(ours.training->peak_bytes()) * 0x1p-30;
    for (const Other& other : others_)
      suite_.attempt(ours.name() + ", " + other.tool, [&] { enter(result, ours, other); });
    for (const std::string& row : ours.entrant.rows) {
      result.name = row;
      suite_.print(result, ours.training->device());
    }
  }

  void enter(Row& result, const Ours& ours, const Other& other) const {
    result.figures[other.tool] = result.in_unit(median_of(other.samples));
    if (const double bytes = other.report.at("peak_bytes"); bytes > 0)
      result.figures[other.tool + "_gib"] = bytes * 0x1p-30;
    problem_.require_agreement(ours.training->losses(), other.report.at("losses"));
    if (!result.baseline.empty() && median_of(result.baseline) < median_of(other.samples)) return;
    result.baseline = other.samples;
    result.baseline_is = other.report.at("title");
  }

  Suite& suite_;
  Terms terms_;
  std::string device_;
  Problem problem_;
  std::list<Ours> ours_;
  std::list<Other> others_;
};

// All sides of all rows get ready at once, and nothing is timed before each is ready or has gone.
void hold(Suite& suite, const std::vector<Terms>& rows, const std::string& device) {
  std::list<Contest> contests;
  for (const Terms& terms : rows)
    suite.attempt(terms.name, [&] { contests.emplace_back(suite, terms, device); });
  for (const auto stage : {&Contest::compile, &Contest::await_others, &Contest::measure}) {
    for (auto contest = contests.begin(); contest != contests.end();) {
      const bool done = suite.attempt(contest->name(), [&] { std::invoke(stage, *contest); });
      contest = done ? std::next(contest) : contests.erase(contest);
    }
  }
}

// The suites `compile` and `tensor_core` have the same step in `fast`.
std::vector<Entrant> gpt2_entrants(const Session& session) {
  Entrant fast{{}, ol::Numerics::fast};
  if (session.wants("compile", "gpt2")) fast.rows.emplace_back("gpt2");
  if (session.wants("tensor_core", "gpt2_tuned")) fast.rows.emplace_back("gpt2_tuned");
  std::vector<Entrant> entrants;
  if (!fast.rows.empty()) entrants.push_back(fast);
  if (session.wants("tensor_core", "gpt2_exact"))
    entrants.push_back({{"gpt2_exact"}, ol::Numerics::exact_tensor_core});
  return entrants;
}

}  // namespace

void training_rows(Suite& suite) {
  // Several steps in a call are worth trying only where a step is short.
  std::vector<Terms> rows{
      {"mlp", mlp, "us", {"pytorch", "pytorch+unrolled", "jax", "jax+loop", "jax+unrolled"}, 1000},
      {"small", small, "us", {"pytorch", "pytorch+unrolled", "jax", "jax+loop"}, 100}};
  std::erase_if(rows,
                [&](const Terms& each) { return !suite.session.wants("compile", each.name); });
  if (const std::vector<Entrant> entrants = gpt2_entrants(suite.session); !entrants.empty())
    rows.push_back({"gpt2", gpt2, "ms", {"pytorch", "jax"}, 8, 6, entrants});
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
