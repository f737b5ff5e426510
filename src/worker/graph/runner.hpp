#pragma once

#include "worker/graph/cache.hpp"

namespace outlive::detail {

// Runs the graphs of one lane: captured where the backend can, and otherwise command by command,
// with the host reading the conditions. One thread at a time.
class GraphRunner {
 public:
  GraphRunner(Engine& engine, const Channel& channel, Libraries& libraries, const Slabs& slabs)
      : engine_(engine),
        channel_(channel),
        libraries_(libraries),
        cache_(libraries, slabs),
        convoys_(libraries, slabs) {}

  // A graph, an `If` or a `While`.
  void run(const Step& step, const Call& call);

  // The commands at the start of `commands` that could become a graph by themselves, and whether
  // they have: then they are launched, and otherwise they are the caller's to issue.
  struct Repetition {
    std::size_t bytes = 0;
    bool launched = false;
  };
  Repetition run_if_repeated(std::span<const std::byte> commands, const Call& call);

  // The commands of several jobs, all in one graph or, if it returns false, not at all. When it is
  // time to capture them, it does that instead.
  bool run_convoy(std::span<const std::byte> commands, const Call& call);

 private:
  using Entry = GraphCache::Entry;

  std::shared_ptr<const Entry> capture(GraphCache& into, std::span<const std::byte> commands,
                                       bool automatic, const Call& call);
  void launch(const Entry& entry, const Call& call);
  void interpret(const Step& step, const Call& call);

  Engine& engine_;
  const Channel& channel_;
  Libraries& libraries_;
  std::shared_ptr<Capturer> capturer_;
  GraphCache cache_;
  GraphCache convoys_;  // Apart, since a loop leaves one for each place where a convoy can start.
};

}  // namespace outlive::detail
