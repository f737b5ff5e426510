#include "cli/info.hpp"

#include <algorithm>
#include <iostream>

#include <outlive/version.hpp>

#include "cli/output.hpp"

namespace outlive::cli {
namespace {

std::string capability(const DeviceInfo& device) {
  return std::to_string(device.compute_capability.major) + '.' +
         std::to_string(device.compute_capability.minor);
}

Json or_null(const std::string& words) { return words.empty() ? Json() : Json(words); }

Json info_as_json(const Machine& machine) {
  Json info{{"version", version()},
            {"devices", Json::array()},
            {"components", Json::array()},
            {"manifest", Json::array()}};
  for (const auto& [device, compute_mode, mps, notes] : machine.devices) {
    const bool is_gpu = device.backend == Backend::cuda;
    info["devices"].push_back({{"name", device.name},
                               {"model", device.model},
                               {"backend", to_string(device.backend)},
                               {"total_memory", device.total_memory},
                               {"compute_capability", is_gpu ? Json(capability(device)) : Json()},
                               {"compute_mode", or_null(compute_mode)},
                               {"mps", is_gpu ? Json(mps) : Json()},
                               {"notes", notes}});
  }
  for (const Component& component : machine.components) {
    info["components"].push_back({{"name", component.name},
                                  {"status", to_string(component.status)},
                                  {"version", or_null(component.version)},
                                  {"path", or_null(component.path)},
                                  {"problem", or_null(component.problem)},
                                  {"cure", or_null(component.cure)}});
  }
  for (const ManifestEntry& entry : machine.manifest) {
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

// Paths and other programs' messages may hold line ends, or what would steer a terminal.
std::string as_one_line(std::string words) {
  std::ranges::replace_if(words, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return words.erase(words.find_last_not_of(' ') + 1);
}

std::string dtype_list(const ManifestEntry& entry) {
  if (entry.dtypes.size() == static_cast<std::size_t>(DType::boolean) + 1) return "all";
  std::string list;
  for (const DType dtype : entry.dtypes)
    list.append(list.empty() ? "" : " ").append(to_string(dtype));
  return list;
}

Table device_table(const Machine& machine) {
  Table rows{{"device", "model", "memory", "compute capability", "compute mode", "MPS"}};
  for (const auto& [device, compute_mode, mps, notes] : machine.devices) {
    const bool is_gpu = device.backend == Backend::cuda;
    rows.push_back({device.name, device.model, std::to_string(device.total_memory >> 20) + " MiB",
                    is_gpu ? capability(device) : "-", is_gpu ? compute_mode : "-",
                    !is_gpu ? "-"
                    : mps   ? "on"
                            : "off"});
  }
  return rows;
}

Table component_table(const Machine& machine) {
  Table rows{{"component", "version", "path, or cure"}};
  for (const Component& each : machine.components) {
    const bool is_ready = each.status == Component::Status::ready;
    rows.push_back({each.name,
                    is_ready ? as_one_line(each.version) : std::string(to_string(each.status)),
                    as_one_line(is_ready ? each.path : each.cure)});
  }
  return rows;
}

Table manifest_table(const Machine& machine) {
  Table rows{
      {"backend", "library", "formula", "provider", "fidelity", "dispatch", "status", "dtypes"}};
  for (const ManifestEntry& entry : machine.manifest) {
    const auto name = [](auto value) { return std::string(to_string(value)); };
    rows.push_back({name(entry.backend), name(entry.library), entry.formula, entry.provider,
                    name(entry.fidelity), name(entry.dispatch), name(entry.status),
                    dtype_list(entry)});
  }
  return rows;
}

// What is only missing has its cure in the table, and needs no line here.
void print_remarks(const Machine& machine) {
  std::vector<std::string> said;
  const auto say = [&](std::string_view subject, const std::string& remark) {
    const std::string line = std::string(subject) + ": " + as_one_line(remark);
    if (std::ranges::count(said, line) > 0) return;
    std::cout << (said.empty() ? "\n" : "") << line << '\n';
    said.push_back(line);
  };
  for (const ManifestEntry& entry : machine.manifest) {
    if (entry.status != LibraryStatus::ready) say(to_string(entry.backend), entry.reason);
  }
  for (const Component& each : machine.components) {
    if (each.status == Component::Status::broken &&
        std::ranges::count(machine.manifest, each.problem, &ManifestEntry::reason) == 0) {
      say(each.name, each.problem);
    }
  }
  for (const InspectedDevice& device : machine.devices) {
    for (const std::string& note : device.notes) say(device.info.name, note);
  }
}

}  // namespace

void print_info(const Machine& machine, bool as_json) {
  if (as_json) return print_json(info_as_json(machine));
  print_table(device_table(machine));
  for (const Table& table : {component_table(machine), manifest_table(machine)}) {
    std::cout << '\n';
    print_table(table);
  }
  print_remarks(machine);
}

}  // namespace outlive::cli
