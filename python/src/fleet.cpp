// Several devices at once: worlds, and the choice of a device among a pool's.

#include <nanobind/stl/shared_ptr.h>

#include <outlive/collective.hpp>
#include <outlive/placement.hpp>

#include "session.hpp"

namespace outlive::python {
namespace {

void bind_worlds(nb::module_& module) {
  nb::class_<World>(module, "World")
      .def("rank", &World::rank)
      .def("size", &World::size)
      .def("epoch", &World::epoch)
      .def("failure",
           [](const World& self) {
             const std::optional<Error> failure = self.failure();
             return failure ? std::optional(text_of(failure->what())) : std::nullopt;
           })
      .def("abort", &World::abort)
      .def("rebuild", [](const World& self) { return pending(self.rebuild()); })
      .def("gather",
           [](const World& self, std::int64_t number) { return pending(self.gather(number)); });

  module.def("this_process", [] {
    const auto [rank, size, local_rank] = interruptibly(World::this_process);
    return std::tuple(rank, size, local_rank);
  });
  module.def("local_device", [] { return interruptibly(local_device); });
  module.def("join", [](const Session& session, double abort_timeout) {
    const WorldOptions options{milliseconds_of(abort_timeout)};
    return with_threads(interruptibly([&] { return World::join(session.device(), options); }));
  });
  module.def("worlds_of", [](const std::vector<const Session*>& sessions, double abort_timeout) {
    const WorldOptions options{milliseconds_of(abort_timeout)};
    std::vector<std::shared_ptr<World>> ranks;
    for (World& world : interruptibly([&] { return World::of(devices_of(sessions), options); }))
      ranks.push_back(with_threads(std::move(world)));
    return ranks;
  });
  module.def("send_receive", [](Draft& draft, const World& world, const View& sent, int to,
                                const View& received, int source) {
    const collective::Group both{
        {collective::Send{world, sent, to}, collective::Receive{world, received, source}}};
    draft.change([&](Job& job) { job.add(both); });
  });
}

struct Policy {
  DevicePool::Policy choose;
};

using Candidate = std::tuple<std::size_t, Record>;
using OwnPolicy = Callback<std::size_t(std::vector<Candidate>)>;

Candidate candidate_of(const DevicePool::Candidate& each) {
  return {each.index, load_record(each.load)};
}

Policy own_policy(const OwnPolicy& function) {
  return {[call = calling<std::size_t>(function)](std::span<const DevicePool::Candidate> all,
                                                  const PlacementHints& /*hints*/) {
    std::vector<Candidate> candidates;
    for (const DevicePool::Candidate& each : all) candidates.push_back(candidate_of(each));
    return call(candidates);
  }};
}

// A pool's only state is its policy's, so Python keeps the devices and each pick has a new one.
void bind_placement(nb::module_& module) {
  nb::class_<Policy>(module, "Policy")
      .def_static("named",
                  [](const std::string& name) {
                    const std::array all{DevicePool::least_loaded, DevicePool::round_robin,
                                         DevicePool::by_key};
                    return Policy{all.at(
                        choose("policy", name, {"least_loaded", "round_robin", "by_key"}))()};
                  })
      .def_static("own", own_policy, nb::keep_alive<0, 1>())
      .def("pick", [](const Policy& self, const std::vector<const Session*>& sessions,
                      const nb::bytes& key, std::int64_t free_memory, int major, int minor) {
        return candidate_of(DevicePool(devices_of(sessions), self.choose)
                                .pick({{key.c_str(), key.size()}, free_memory, {major, minor}}));
      });
}

}  // namespace

void bind_fleet(nb::module_& module) {
  bind_worlds(module);
  bind_placement(module);
}

}  // namespace outlive::python
