#pragma once

#include <sys/types.h>

#include "command/channel.hpp"
#include "os/file.hpp"

namespace outlive::detail {

// Tells whether other Devices, in any process, have jobs on the same GPU under MPS. A fault there
// reaches all of them, so it proves something against a job only while the others are idle.
//
// A busy Device holds a shared lock on one byte of MPS's pipe directory. All clients can open that
// directory, even from containers; nothing is written to it; and a lock ends with its process. One
// thread at a time.
class MpsNeighbours {
 public:
  explicit MpsNeighbours(const Identity& gpu);

  // A Device is busy from before it sends a job until it has none in flight. One that loses its
  // worker stays so until it has the next, by when all the others have heard of the same fault.
  void set_busy(bool busy);

  // Becomes busy if no other Device is, and returns whether it is this one's turn.
  bool take_turn();

  // Whether it is certain that no other Device is busy.
  bool others_are_idle() const;

 private:
  bool is_locked_by_another() const;

  File directory_;
  off_t byte_;
  bool busy_ = false;
};

}  // namespace outlive::detail
