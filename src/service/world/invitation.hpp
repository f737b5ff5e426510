#pragma once

// How processes find rank 0 from torchrun's variables. Rank 0 offers a Card, the invitation, in the
// first of these places that applies:
//
// - On one host, a local socket that only its own user can read.
// - PyTorch's store at MASTER_ADDR and MASTER_PORT, where torchrun or the program runs one.
// - That port itself. It is free again before any process leaves the meeting, since the program may
//   start a store there next.

#include "os/user_socket.hpp"
#include "service/world/card.hpp"
#include "service/world/torch_store.hpp"

namespace outlive::detail {

struct Venue {
  std::string master;  // MASTER_ADDR.
  int port = 0;
  std::string run;  // What tells this job from others at the same port.
  bool one_host = false;
  bool agent_has_store = false;

  std::string address() const;
};

// Rank 0's side. The offer ends with this object.
class Invitation {
 public:
  // `host` is this one. Throws if the place cannot be had yet.
  Invitation(const Venue& venue, const std::string& host, const Card& card);
  Invitation(const Invitation&) = delete;
  Invitation& operator=(const Invitation&) = delete;
  ~Invitation();

  // Answers those who are asking now. Call it often.
  void serve() const;

 private:
  Card card_;
  std::string key_;
  std::optional<UserListener> local_;
  std::optional<TorchStore> store_;
  std::optional<Listener> port_;
};

// The side of the other ranks.
class InvitationReader {
 public:
  explicit InvitationReader(Venue venue) : venue_(std::move(venue)) {}

  // Throws if there is none yet. A store outlives torchrun's restarts, so the invitation may be
  // that of an earlier attempt.
  Card read();

 private:
  Venue venue_;
  std::optional<TorchStore> store_;
};

}  // namespace outlive::detail
