#pragma once

#include <set>

#include "codegen/fuse/roots.hpp"

namespace outlive::detail::codegen {

// Roots that one kernel computes, or the results of one call.
//
// A sweep runs over `size` elements. If it has reductions they lie in rows of `columns`, and a root
// has a value for each element, for each row, or for each column of each band of rows. A product
// takes the roots that read it element by element as its epilogue. One that stages its tiles in
// shared memory also takes sums of columns, and roots that read nearby elements of the same row.
struct Group {
  enum class Form : std::uint8_t { sweep, product, merge, store, attention, call };

  Form form = Form::sweep;
  std::vector<Id> roots{};  // In rising order.
  Extent size{};
  Extent columns{};
  std::int64_t band = 0;
  std::int64_t run = 1;  // An epilogue reads its product within aligned runs of so many elements.
  bool reduces_rows = false;
  bool picks_before_storing = false;  // From a row that it then overwrites.
  std::set<std::size_t> before{};     // The groups that it waits for.
  std::set<std::size_t> after{};

  std::string title() const {
    return columns != 0 ? text("{} rows of {}", size / columns, columns)
                        : text("{} element{}", size, size == 1 ? "" : "s");
  }

  bool per_element(const Node& root) const { return !root.is_reduction() && root.size == size; }
};

struct Grouping {
  // Whether `to` waits for `from`, and whether it does so through a third group.
  bool leads(std::size_t from, std::size_t to) const;
  bool leads_around(std::size_t from, std::size_t to) const;

  std::vector<Group> groups;  // Those that were merged into others have no roots.
  std::map<Id, std::size_t> group_of;
};

Grouping fuse(const Ir& ir, const Roots& roots);

}  // namespace outlive::detail::codegen
