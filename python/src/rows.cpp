// Launches the kernels that sort, accumulate, compress and scatter eager arrays.

#include "codegen/strided/rows.hpp"

#include "plan/job_launcher.hpp"
#include "session.hpp"

namespace outlive::python {
namespace {

namespace codegen = detail::codegen;
using detail::JobLauncher;

codegen::Combiner combiner_of(const std::string& name) {
  return static_cast<codegen::Combiner>(
      choose("combiner", name, {"add", "multiply", "maximum", "minimum"}));
}

void scan_rows(const Session& session, Draft* draft, const std::string& name, const View& from,
               const View& to) {
  const codegen::Combiner combiner = combiner_of(name);
  launch(session, draft,
         [&](JobLauncher& launcher) { codegen::scan(launcher, combiner, from, to); });
}

void sort_rows(const Session& session, Draft* draft, bool descending, const View& from,
               const std::optional<View>& values, const std::optional<View>& positions) {
  launch(session, draft, [&](JobLauncher& launcher) {
    codegen::sort(launcher, descending, from, values.value_or(View()), positions.value_or(View()));
  });
}

void search_row(const Session& session, Draft* draft, bool after_equals, const View& sorted,
                const View& queries, const View& places) {
  launch(session, draft, [&](JobLauncher& launcher) {
    codegen::search_sorted(launcher, after_equals, sorted, queries, places);
  });
}

View count_mask(const Session& session, const View& mask) {
  View counts;
  launch(session, nullptr,
         [&](JobLauncher& launcher) { counts = codegen::count_true(launcher, mask); });
  return counts;
}

void compress_by_mask(const Session& session, const View& mask, const View& counts,
                      const std::optional<View>& from, const View& to) {
  launch(session, nullptr, [&](JobLauncher& launcher) {
    codegen::compress(launcher, mask, counts, from.value_or(View()), to);
  });
}

void scatter_into(const Session& session, Draft* draft, const std::string& name, const View& into,
                  std::size_t axes, const View& indices, const View& updates, bool distinct) {
  if (into.sealed()) {
    throw Error(ErrorKind::invalid_argument,
                "assignment by indices: the array is sealed, so it cannot be written");
  }
  const codegen::Scattering how{name == "set" ? std::nullopt : std::optional(combiner_of(name)),
                                axes, distinct};
  std::int64_t extent = 1;
  for (std::size_t axis = 0; axis < axes; ++axis) extent *= into.shape()[axis];
  launch(session, draft, [&](JobLauncher& launcher) {
    const View status = codegen::scatter(launcher, how, into, indices, updates);
    launcher.check_indices(status, "scatter", extent);
  });
}

}  // namespace

void bind_rows(nb::module_& module) {
  module.def("scan", scan_rows, "session"_a, "draft"_a.none(), "combiner"_a, "source"_a, "to"_a)
      .def("sort", sort_rows, "session"_a, "draft"_a.none(), "descending"_a, "source"_a,
           "values"_a.none(), "positions"_a.none())
      .def("search_sorted", search_row, "session"_a, "draft"_a.none(), "after_equals"_a, "sorted"_a,
           "queries"_a, "places"_a)
      .def("count_true", count_mask, "session"_a, "mask"_a)
      .def("compress", compress_by_mask, "session"_a, "mask"_a, "counts"_a, "source"_a.none(),
           "to"_a)
      .def("scatter", scatter_into, "session"_a, "draft"_a.none(), "update"_a, "into"_a, "axes"_a,
           "indices"_a, "updates"_a, "distinct"_a);
}

}  // namespace outlive::python
