#pragma once

#include <map>

#include <outlive/graph.hpp>

namespace outlive::detail::llm {

// Keeps graphs by what decides their commands. When it is full it starts afresh.
template <class Key>
class RecordedGraphs {
 public:
  Graph get(const Key& key, const auto& record) {
    if (const auto found = graphs_.find(key); found != graphs_.end()) return found->second;
    Graph graph = record();
    if (graphs_.size() == capacity) graphs_.clear();
    return graphs_[key] = std::move(graph);
  }

 private:
  static constexpr std::size_t capacity = 256;

  std::map<Key, Graph> graphs_;
};

}  // namespace outlive::detail::llm
