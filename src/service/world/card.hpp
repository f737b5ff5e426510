#pragma once

#include <random>
#include <string>

#include "command/collective.hpp"

namespace outlive::detail {

inline Secret new_secret() {
  std::random_device random;
  return {random(), random(), random(), random()};
}

inline Address address_holding(const std::string& words) {
  Address address{};
  words.copy(address.data(), address.size() - 1);
  return address;
}

// What one process tells another as they meet: a host or a listener, and the secret for that.
struct Card {
  bool operator==(const Card&) const = default;

  Address address{};
  Secret secret{};
};

}  // namespace outlive::detail
