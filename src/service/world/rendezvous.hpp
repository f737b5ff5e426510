#pragma once

#include <memory>
#include <vector>

#include "service/world/card.hpp"
#include "service/world/launch.hpp"

namespace outlive::detail {

// The processes of one launch, for as long as it takes them to exchange addresses.
class Rendezvous {
 public:
  Rendezvous() = default;
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;
  virtual ~Rendezvous() = default;

  // Every process calls it, and gets the cards of all, by rank.
  virtual std::vector<Card> gather(const Card& own) = 0;

  int rank = 0;
  int size = 1;
  std::optional<int> local_rank;  // If the launcher has its own idea of it.
  std::string host;               // What the others call this one.
};

// These return once the other processes have come.
std::unique_ptr<Rendezvous> mpi_rendezvous(const Launch& launch);
std::unique_ptr<Rendezvous> torch_rendezvous();

}  // namespace outlive::detail
