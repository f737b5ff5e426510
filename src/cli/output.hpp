#pragma once

// The two forms in which the commands print.

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

namespace outlive::cli {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

void print_json(const Json& value);

// All rows have as many cells as the first.
void print_table(const Table& rows);

}  // namespace outlive::cli
