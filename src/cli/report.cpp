#include "cli/report.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>

#include <outlive/outlive.hpp>

#include "cli/corpus.hpp"
#include "cli/output.hpp"

namespace outlive::cli {
namespace {

void print_fields(const Json& fields) {
  Table rows;
  for (const auto& [name, value] : fields.items()) {
    rows.push_back({name, value.is_string() ? value.get<std::string>()
                          : value.is_null() ? "-"
                                            : value.dump()});
  }
  print_table(rows);
}

Json rounded(std::optional<double> number, double parts) {
  return number ? Json(std::round(*number * parts) / parts) : Json();
}

Json as_strings(const std::vector<std::u32string>& texts) {
  Json strings = Json::array();
  for (const std::u32string& text : texts) strings.push_back(to_utf8(text));
  return strings;
}

}  // namespace

void print_drill(const DrillReport& report, bool as_json) {
  const Json fields{{"device", report.device},
                    {"requests", report.requests},
                    {"right", report.right},
                    {"wrong", report.wrong},
                    {"lost", report.lost},
                    {"faults", report.faults},
                    {"generation", report.generation},
                    {"failover_ms", rounded(report.failover_ms, 1e3)}};
  if (as_json) return print_json(fields);
  print_fields(fields);
}

void print_train(const TrainReport& report, bool as_json) {
  Json fields{{"device", report.device},
              {"model", report.model},
              {"numerics", to_string(report.numerics)},
              {"steps", report.steps},
              {"loss", rounded(report.loss, 1e6)},
              {"held_out_loss", rounded(report.held_out_loss, 1e6)},
              {"digest", report.digest},
              {"ranks", report.ranks},
              {"restarts", report.restarts},
              {"us_per_step", rounded(report.us_per_step, 10)}};
  if (as_json) {
    fields["samples"] = as_strings(report.samples);
    return print_json(fields);
  }
  print_fields(fields);
  std::cout << '\n';
  print_samples(report.samples, /*as_json=*/false);
}

void print_replay(const ReplayReport& report, bool as_json) {
  const auto as_object = [](const ReplayReport::Finding& finding) {
    return Json{{"job", finding.job}, {"title", finding.title}, {"detail", finding.detail}};
  };
  Json fields{{"recorded_on", report.recorded_on},
              {"device", report.device},
              {"jobs", report.jobs},
              {"skipped", report.skipped},
              {"unfinished", report.unfinished},
              {"failures", Json::array()},
              {"difference", report.difference ? as_object(*report.difference) : Json()}};
  for (const auto& failure : report.failures) fields["failures"].push_back(as_object(failure));
  if (as_json) return print_json(fields);
  // Each word of a journal is its author's, so all go out as JSON.
  for (const auto& [name, value] : fields.items()) {
    for (const Json& each : value.is_array() ? value : Json::array({value})) {
      std::cout << std::left << std::setw(13) << name;
      print_json(each);
    }
  }
}

void print_samples(const std::vector<std::u32string>& samples, bool as_json) {
  if (as_json) return print_json({{"samples", as_strings(samples)}});
  // A model writes what it has read, and a terminal would obey the control characters among that.
  const auto is_control = [](char32_t letter) {
    return (letter < U' ' && letter != U'\t') || (letter >= 0x7f && letter < 0xa0);
  };
  for (std::u32string line : samples) {
    std::ranges::replace_if(line, is_control, U'\ufffd');
    std::cout << to_utf8(line) << '\n';
  }
}

}  // namespace outlive::cli
