#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "device/block.hpp"

namespace outlive::detail {

// Where a job runs, and what it runs after.
struct Route {
  Use use;
  std::uint8_t first_lane = 0;
  std::vector<Slot> waits;  // For the worker: those that nothing earlier implies.
  std::vector<Use> after;  // All on other lanes. They retire first, so that failures flow in order.
};

// Turns the order of submission into lanes and waits. A job is the unit: it starts after each
// earlier job that wrote what it touches, or that read what it writes, by byte range. A collective
// and untrusted code never run side by side, since what a stray store gave to other ranks could not
// be taken back. Under the scheduler's lock.
class Ordering {
 public:
  explicit Ordering(Lanes lanes) : lanes_(lanes) {}

  // Tickets must rise.
  Route place(const Program& program, Priority priority, Ticket ticket, Slot slot);

  // For each lane, the last job that the job which was placed last is known to start after.
  const LaneTickets& follows(const Route& latest) const {
    return states_[latest.first_lane].behind;
  }

  // The job has finished, or was lost with its worker. Jobs leave each lane in order.
  void retire(const Program& program, const Route& route);

  bool retired(const Use& use) const { return use.ticket <= states_[use.lane].retired; }

 private:
  // `upload` or `download`, of a job that is one large transfer and waits for nothing.
  using Crossing = std::optional<Opcode>;

  struct LaneState {
    Ticket last = 0;
    Ticket retired = 0;
    int unfinished = 0;
    LaneTickets behind{};  // What new work here already follows, on each lane.
    Crossing crossing;     // If all its unfinished jobs have the same.
    Use untrusted;         // Its last job of each of these kinds.
    Use collective;
  };
  using Latest = std::array<Use, max_lanes>;

  Latest conflicts(const Program& program) const;
  static Crossing crossing_of(const Program& program, const Latest& conflicts);
  std::size_t choose_lane(const Program& program, Priority priority, const Latest& conflicts,
                          Crossing crossing) const;
  void follow(std::size_t lane, std::size_t other, Ticket ticket);
  void note(const Operand& operand, Block& block, const Use& use) const;

  Lanes lanes_;
  std::array<LaneState, max_lanes> states_{};
  bool has_collectives_ = false;
};

}  // namespace outlive::detail
