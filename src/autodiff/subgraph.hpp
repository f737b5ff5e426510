#pragma once

#include <outlive/transforms.hpp>

#include "autodiff/op.hpp"
#include "core/numerics.hpp"

namespace outlive::detail {

// A function, as nodes of its own. Immutable; copies share the nodes.
struct Subgraph {
  std::vector<ValueType> output_types() const;

  std::shared_ptr<const Recording> recording;
  std::vector<NodeIndex> inputs;
  std::vector<NodeIndex> outputs;
};

// A subgraph's inputs are the function's parameters, and then what it captured from the tape.
struct Traced {
  Subgraph graph;
  Values captured;
};

// Calls `function` on placeholders, and lifts the nodes that it appends out of the tape. The list
// of what it captures starts as `captured`.
Traced trace(const Open& tape, std::string_view operation, Types parameters,
             const TapeFunction& function, const Values& captured = {});

// Appends the subgraph's nodes to the tape. Inputs past those that it has are ignored.
Values replay(const Open& tape, const Subgraph& graph, const Values& inputs);

// Replays it, and gives the cotangents of the wanted inputs. An empty cotangent stands for zero.
Values pull_through(const Open& tape, const Subgraph& graph, Values inputs,
                    const Values& cotangents, const Flags& wanted);

// The wanted outputs, by the interpreter. An input that they do not need may be any Tensor.
std::vector<Tensor> interpret(const Subgraph& graph, const Flags& wanted, Tensors inputs,
                              Sizes sizes, Numerics numerics);

// Which inputs the wanted outputs depend on.
Flags inputs_needed(const Subgraph& graph, const Flags& wanted);

// Refuses unless the two lists have the same types. `first` and `second` say what each is.
void require_same_types(std::string_view operation, std::string_view first, Types a,
                        std::string_view second, Types b);

}  // namespace outlive::detail
