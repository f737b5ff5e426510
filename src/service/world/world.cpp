#include <unistd.h>

#include <set>

#include <outlive/when_all.hpp>

#include "core/format.hpp"
#include "service/world/member.hpp"

namespace outlive {
namespace {

using detail::Member;
using detail::refuse;

Member& member_of(const World& world) { return static_cast<Member&>(detail::seat_of(world)); }

World seated(const Device& device, detail::Line line, const WorldOptions& options) {
  if (options.abort_timeout.count() <= 0) refuse("World: abort_timeout must be positive");
  const auto member = std::make_shared<Member>(device, std::move(line), options);
  World world;
  detail::Internals::seat(world).reset(member.get(), [member,
                                                      maker = ::getpid()](detail::Seat* /*same*/) {
    // A forked child has none of the threads.
    ::getpid() == maker ? member->close() : static_cast<void>(new std::shared_ptr<Member>(member));
  });
  member->start(member);
  return world;
}

}  // namespace

std::vector<World> World::of(const std::vector<Device>& devices, const WorldOptions& options) {
  std::set<const detail::Runtime*> distinct;
  for (const Device& device : devices) distinct.insert(&detail::Internals::runtime(device));
  if (devices.empty() || devices.size() > detail::max_ranks || distinct.size() != devices.size())
    refuse("World: it takes from 1 to {} Devices, each opened for one rank", detail::max_ranks);
  std::vector<World> worlds;
  for (detail::Line& line : detail::lines_within_process(static_cast<int>(devices.size())))
    worlds.push_back(seated(devices[worlds.size()], std::move(line), options));
  std::vector<Future<void>> built;
  built.reserve(worlds.size());
  for (const World& world : worlds) built.push_back(world.rebuild());
  when_all(std::move(built)).get();
  return worlds;
}

World::Process World::this_process() { return detail::this_process(); }

std::string local_device() {
  const auto local_rank = static_cast<std::size_t>(World::this_process().local_rank);
  const std::vector<DeviceInfo> all = devices();
  const std::size_t gpus = all.size() - 1;
  return gpus > 0 ? all[local_rank % gpus].name : "auto";
}

World World::join(const Device& device, const WorldOptions& options) {
  World world = seated(device, detail::line_to_other_processes(), options);
  world.rebuild().get();
  return world;
}

int World::rank() const { return member_of(*this).rank; }
int World::size() const { return member_of(*this).size; }
const Device& World::device() const { return member_of(*this).device(); }
std::uint64_t World::epoch() const { return member_of(*this).epoch(); }
std::optional<Error> World::failure() const { return member_of(*this).failure(); }
void World::abort(const std::string& reason) const { member_of(*this).abort(reason); }
Future<void> World::rebuild() const { return member_of(*this).rebuild(); }
Future<std::vector<std::int64_t>> World::gather(std::int64_t number) const {
  return member_of(*this).gather(number);
}

}  // namespace outlive
