#include "cli/report.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <set>

#include <outlive/outlive.hpp>

#include "cli/corpus.hpp"

namespace outlive::cli {
namespace {

using Json = nlohmann::ordered_json;

void print_json(const Json& value) {
  // A loader's message may quote a path that is not UTF-8. In ASCII, nothing can steer a terminal.
  std::cout << value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) << '\n';
}

std::string capability(const DeviceInfo& device) {
  return std::to_string(device.compute_capability.major) + '.' +
         std::to_string(device.compute_capability.minor);
}

Json info_as_json() {
  Json info{{"version", version()}, {"devices", Json::array()}, {"manifest", Json::array()}};
  for (const DeviceInfo& device : devices()) {
    info["devices"].push_back(
        {{"name", device.name},
         {"model", device.model},
         {"backend", to_string(device.backend)},
         {"total_memory", device.total_memory},
         {"compute_capability",
          device.backend == Backend::cuda ? Json(capability(device)) : Json()}});
  }
  for (const ManifestEntry& entry : manifest()) {
    Json dtypes = Json::array();
    for (const DType dtype : entry.dtypes) dtypes.push_back(to_string(dtype));
    info["manifest"].push_back(
        {{"backend", to_string(entry.backend)},
         {"library", to_string(entry.library)},
         {"formula", entry.formula},
         {"provider", entry.provider},
         {"dtypes", dtypes},
         {"fidelity", to_string(entry.fidelity)},
         {"dispatch", to_string(entry.dispatch)},
         {"status", to_string(entry.status)},
         {"reason", entry.status == LibraryStatus::ready ? Json() : Json(entry.reason)}});
  }
  return info;
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      std::cout << row[i] << std::string(widths[i] + 2 - row[i].size(), ' ');
    }
    std::cout << row.back() << '\n';
  }
}

void print_fields(const Json& fields) {
  std::vector<std::vector<std::string>> rows;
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

std::string dtype_list(const ManifestEntry& entry) {
  if (entry.dtypes.size() == static_cast<std::size_t>(DType::boolean) + 1) return "all";
  std::string list;
  for (const DType dtype : entry.dtypes)
    list.append(list.empty() ? "" : " ").append(to_string(dtype));
  return list;
}

}  // namespace

void print_info(bool as_json) {
  if (as_json) return print_json(info_as_json());
  std::vector<std::vector<std::string>> rows{{"device", "model", "memory", "compute capability"}};
  for (const DeviceInfo& device : devices()) {
    rows.push_back({device.name, device.model, std::to_string(device.total_memory >> 20) + " MiB",
                    device.backend == Backend::cuda ? capability(device) : "-"});
  }
  print_table(rows);

  std::cout << '\n';
  rows = {
      {"backend", "library", "formula", "provider", "fidelity", "dispatch", "status", "dtypes"}};
  std::set<std::string> reasons;
  for (const ManifestEntry& entry : manifest()) {
    const auto name = [](auto value) { return std::string(to_string(value)); };
    rows.push_back({name(entry.backend), name(entry.library), entry.formula, entry.provider,
                    name(entry.fidelity), name(entry.dispatch), name(entry.status),
                    dtype_list(entry)});
    if (entry.status != LibraryStatus::ready)
      reasons.insert(name(entry.backend) + ": " + entry.reason);
  }
  print_table(rows);
  if (!reasons.empty()) std::cout << '\n';
  for (const std::string& reason : reasons) std::cout << reason << '\n';
}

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
