#include "service/world/launcher.hpp"

#include <filesystem>
#include <random>

#include "core/format.hpp"
#include "os/process.hpp"
#include "service/world/mpi.hpp"

namespace outlive::detail {
namespace {

constexpr auto join_limit = std::chrono::minutes(10);

struct Card {
  Address address{};
  Secret secret{};
};

Secret new_secret() {
  std::random_device random;
  return {random(), random(), random(), random()};
}

// By Open MPI, MPICH and srun. A batch script of Slurm is no step, and so is alone.
std::string announced_size() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (std::string size = environment(name); !size.empty()) return size;
  }
  return "1";
}

struct Meeting {
  Meeting() {
    const std::string announced = announced_size();
    if (announced == "1") return;
    const Mpi mpi;
    process.rank = mpi.rank();
    process.size = mpi.size();
    if (std::to_string(process.size) != announced || process.size > max_ranks) {
      raise(ErrorKind::unavailable,
            "the launcher started {} processes, of which MPI sees {}, and a World holds {}; is it "
            "the MPI that Outlive was built with, and has srun the right --mpi?",
            announced, process.size, max_ranks);
    }
    const auto trade = [&](const std::string& words) {
      Card own{.secret = new_secret()};
      words.copy(own.address.data(), own.address.size() - 1);
      std::vector<Card> all(process.size);
      mpi.gather(&own, all.data(), sizeof own);
      return all;
    };
    const std::vector<Card> hosts = trade(host_name());
    const auto neighbours = [&](int below) {
      return static_cast<int>(std::ranges::count(std::span(hosts).first(below),
                                                 hosts[process.rank].address, &Card::address));
    };
    process.local_rank = neighbours(process.rank);
    one_host = neighbours(process.size) == process.size;
    first = trade(process.rank == 0 ? listener.emplace(one_host).address() : "").front();
  }

  // A join ends only when all are connected, so those of two Worlds never mix.
  std::vector<File> accept_all() const {
    std::vector<File> ranks(process.size);
    const auto limit = after(join_limit);
    for (int missing = process.size; missing > 0;) {
      if (Clock::now() >= limit)
        raise(ErrorKind::unavailable, "join: {} ranks did not come within 10 minutes", missing);
      if (listener->admit(first.secret, ranks, 0, limit)) --missing;
    }
    return ranks;
  }

  World::Process process;
  bool one_host = true;
  std::optional<Listener> listener;
  Card first;  // Of rank 0.
};

const Meeting& meeting() {
  static const auto& once = *new Meeting;
  return once;
}

}  // namespace

std::vector<Line> lines_within_process(int size) {
  const Secret secret = new_secret();
  std::vector<Line> lines;
  std::vector<File> ends;
  for (int rank = 0; rank < size; ++rank) {
    auto [own, other] = connected_pair();
    lines.push_back({.rank = rank, .size = size, .secret = secret, .connection = std::move(own)});
    ends.push_back(std::move(other));
  }
  const auto hub = std::make_shared<Hub>(std::move(ends));
  for (Line& line : lines) line.hub = hub;
  return lines;
}

World::Process this_process() { return meeting().process; }

Line line_to_other_processes() {
  const Meeting& met = meeting();
  if (met.process.size == 1) return std::move(lines_within_process(1).front());
  Line line{met.process.rank, met.process.size, met.one_host, met.first.secret,
            connect_to(met.first.address.data(), met.first.secret, met.process.rank)};
  if (line.rank == 0) line.hub = std::make_shared<Hub>(met.accept_all());
  return line;
}

}  // namespace outlive::detail
