#include "cli/output.hpp"

#include <algorithm>
#include <iostream>

namespace outlive::cli {

void print_json(const Json& value) {
  // A loader's message may quote a path that is not UTF-8. In ASCII, nothing can steer a terminal.
  std::cout << value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) << '\n';
}

void print_table(const Table& rows) {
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

}  // namespace outlive::cli
