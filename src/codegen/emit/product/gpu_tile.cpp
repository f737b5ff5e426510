#include "codegen/emit/product/gpu_tile.hpp"

#include "core/dtype.hpp"

namespace outlive::detail::codegen {
namespace {

struct Address {
  Id array;
  Expr place;
  std::vector<Guard> guards{};  // Unless all hold, the element is padding.
};

bool pads_with_zeros(const Ir& ir, const Node& node) {
  if (!node.is<kind::Select>()) return false;
  const Node& padding = ir[node.inputs[1]];
  return padding.is<kind::Literal>() &&
         literal_of(*padding.contents()) == literal_of(Tensor::filled(node.dtype, {}, 0));
}

// Where an element of `id` lies, if it is only a view of what was stored before this kernel, or of
// that with a padding of zeros.
std::optional<Address> address_of(const Body& body, Id id, Expr at) {
  std::vector<Guard> guards;
  for (; !body.fused.homes.contains(id); id = body.ir[id].inputs[0]) {
    const Node& node = body.ir[id];
    if (at.unwieldy()) return std::nullopt;
    if (node.is<kind::View>()) {
      at = node.place()->at(at);
    } else if (pads_with_zeros(body.ir, node)) {
      for (const auto& [place, extent] : node.as<kind::Select>().guards)
        guards.push_back({place.at(at), extent});
    } else {
      return std::nullopt;
    }
  }
  if (std::ranges::count(body.group.roots, id) > 0) return std::nullopt;
  return Address{id, at, std::move(guards)};
}

}  // namespace

GpuTile::GpuTile(Body& body, const Problem& problem, std::array<std::int64_t, 2> shape,
                 Extent terms)
    : body_(body),
      problem_(problem),
      shape_(shape),
      terms_(std::move(terms)),
      at_(problem.locate(body, shape[0], shape[1])) {}

GpuTile::Lane GpuTile::lane_of(std::size_t which, const Reading& reading, std::int64_t lane) const {
  const auto along = [&](const char* name, const Extent& extent, bool runs) {
    return runs ? Expr::variable(name, extent / reading.lanes) * reading.lanes + lane
                : Expr::variable(name, extent);
  };
  const Expr outer =
      at_[2 + which] * shape_[which] + along("outer", shape_[which], !reading.along_k);
  const Expr term = at_[0] * problem_.part_length + along("term", terms_, reading.along_k);
  return {outer, term,
          problem_.place(which, at_[1], outer.inside(outers(which)), term.inside(problem_.k))};
}

void GpuTile::open_fetch(std::size_t which, DType dtype) {
  body_.open(text("const auto fetch{} = [&](const I outer, const I term, {}* to)", which,
                  type_name(dtype)));
}

void GpuTile::write_fetch(std::size_t which, const Reading& reading, DType dtype) {
  body_.lanes = reading.lanes;
  open_fetch(which, dtype);
  for (std::int64_t i = 0; i < reading.lanes; ++i) {
    const Lane lane = lane_of(which, reading, i);
    const std::string value = dtype == problem_.factor_dtype
                                  ? body_.value(problem_.node.inputs[which], lane.place)
                                  : problem_.widened(body_, which, lane.place);
    const std::string exists = body_.all_inside({{lane.term, problem_.k}});
    body_.line(text("to[{}] = {};", i,
                    exists.empty() ? value : text("{} ? {} : {}{{}}", exists, value, dtype)));
  }
  body_.close(";");
}

bool GpuTile::can_copy(std::size_t which, const Reading& reading) const {
  const auto address = [&](std::int64_t lane) {
    return address_of(body_, problem_.node.inputs[which], lane_of(which, reading, lane).place);
  };
  const std::optional<Address> first = address(0);
  if (reading.lanes == 1 || !first || first->place.steady_remainder(reading.lanes) != 0 ||
      multiple_of(reading.along_k ? problem_.k : outers(which)) % reading.lanes != 0)
    return false;
  for (std::int64_t lane = 1; lane < reading.lanes; ++lane) {
    const std::optional<Address> next = address(lane);
    if (!next || next->place != first->place + lane ||
        !std::ranges::equal(next->guards, first->guards, {}, &Guard::place, &Guard::place))
      return false;
  }
  return true;
}

void GpuTile::write_copy(std::size_t which, const Reading& reading) {
  const Lane lane = lane_of(which, reading, 0);
  const Address from = address_of(body_, problem_.node.inputs[which], lane.place).value();
  open_fetch(which, problem_.factor_dtype);
  std::vector tests{body_.all_inside({{lane.outer, outers(which)}, {lane.term, problem_.k}})};
  tests.reserve(1 + from.guards.size());
  for (const auto& [place, extent] : from.guards)
    tests.push_back(body_.all_inside({{place, extent}}));
  const std::string exists = joined(tests, " && ");
  body_.line(text("mma::copy_async<{}>(to, {} + ({}), {});",
                  reading.lanes * element_size(problem_.factor_dtype),
                  body_.pointer(from.array, /*written=*/false), body_.code(from.place),
                  exists.empty() ? "true" : exists));
  body_.close(";");
}

void GpuTile::write_finish(std::int64_t lanes) {
  const Extent& m = problem_.m;
  const Extent& n = problem_.n;
  const DType dtype = problem_.node.dtype;
  const DType sums = accumulator_of(dtype);
  body_.lanes = lanes;
  body_.open(text("const auto finish = [&](const I down, const I across, const {}* sums)", sums));
  const Expr row = at_[2] * shape_[0] + Expr::variable("down", shape_[0]);
  const Expr first = at_[3] * shape_[1] + Expr::variable("across", shape_[1] / lanes) * lanes;
  body_.store_elements(
      [&](std::int64_t lane) {
        return ravel({at_[0], at_[1], row.inside(m), (first + lane).inside(n)},
                     {problem_.parts, problem_.batch, m, n});
      },
      lanes, [&](std::int64_t lane) { return body_.all_inside({{row, m}, {first + lane, n}}); },
      [&](std::int64_t lane) {
        const std::string sum = text("sums[{}]", lane);
        body_.bind(problem_.id, dtype == sums ? sum
                                              : body_.let(type_name(dtype),
                                                          text("op::convert<{}>({})", dtype, sum)));
      });
  body_.close(";");
}

}  // namespace outlive::detail::codegen
