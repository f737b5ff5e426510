#pragma once

#include "codegen/ir/attention.hpp"
#include "codegen/lower/lowering.hpp"

namespace outlive::detail::codegen {

// The launches of our own kernels for one Composite of attention.
class FusedAttention {
 public:
  using Choice = std::function<std::optional<AttentionLaunch::Kernel>(const AttentionLaunch&)>;

  FusedAttention(Lowering& lowering, const ops::Attention& how, const Site& site, Choice choose);

  // These give nothing if no kernel is chosen for a pass that they need.
  std::optional<Id> result() const;
  std::optional<Id> gradient(std::size_t operand) const;

 private:
  using Arrays = std::map<AttentionArray, Id>;

  // A launch, with the inputs of its node.
  struct Draft : AttentionLaunch {
    std::vector<Id> ids{};
  };

  Extents shape_of(AttentionArray array) const;
  Extents shape_in(const Draft& draft, AttentionArray array) const;  // It may repeat the key heads.
  void split_long_contexts();
  void take(Draft& draft, AttentionArray array, Id x) const;
  void take_mask(std::size_t input);
  Id mask_range(Id mask, const Extents& shape) const;

  // Its results as [members, heads, tokens, features], or none if no kernel is chosen.
  Arrays launch(Draft draft, AttentionLaunch::Pass pass,
                std::initializer_list<AttentionArray> results) const;
  Arrays forward() const;
  std::int64_t key_copies(Draft draft) const;
  Arrays key_gradients(Draft draft) const;

  Lowering& lowering_;
  Ir& ir_;
  const Site& site_;
  Choice choose_;
  Draft shared_;  // What all passes have.
};

}  // namespace outlive::detail::codegen
