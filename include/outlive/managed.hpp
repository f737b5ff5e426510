#pragma once

/// \file
/// Hints for memory from `Device::managed`, whose pages move between the device and the host as
/// they are touched. None changes a result. Each applies to whole pages, from a view's lowest byte
/// to its highest.
///
/// Hints are ordered like writes, but one that fails spoils nothing. Advice ends with its worker.
/// The CPU ignores hints and reports none, as does a GPU without concurrent managed access.

#include <cstdint>
#include <optional>

#include <outlive/view.hpp>

namespace outlive {

/// Says where pages lie.
enum class Location : std::uint8_t { device, host };

/// Moves pages ahead of their use.
struct Prefetch {
  View view{};
  Location to = Location::device;
};

/// Tells the driver how pages are used.
struct Advice {
  bool read_mostly = false;             ///< Each side keeps a copy, until one writes.
  std::optional<Location> preferred{};  ///< Where the pages stay, if the other side can reach them.
  bool mapped_on_device = false;        ///< The device uses them in place, wherever they are.

  /// Compares all fields.
  friend bool operator==(const Advice&, const Advice&) = default;
};

/// Sets the advice for the pages of a view, in place of all earlier advice.
struct Advise {
  View view{};
  Advice advice{};
};

/// This is what the driver says of all pages of a view. Where they differ, a field has its default.
struct Residence {
  Advice advice{};
  std::optional<Location> last_prefetch{};
};

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const Prefetch& command);
OUTLIVE_API void record(Program& program, const Advise& command);
}  // namespace detail

}  // namespace outlive
