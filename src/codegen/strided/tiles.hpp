#pragma once

// A large loop whose arrays lie in aligned vectors is worth a GPU kernel of its own, on
// kernels/gpu_tiles.cuh. That kernel knows which strides are 0 or 1, and the size of a row to
// within a factor of two. Extents and other strides still come with the launch.

#include <optional>

#include "codegen/kernels/tiling.cuh"
#include "codegen/strided/loop_layout.hpp"
#include "codegen/strided/loop_source.hpp"

namespace outlive::detail::codegen {

class Tiles {
 public:
  // These return nothing if the loop is small, or if its layout does not allow tiles. A reduction's
  // layout has the stage and the count of one launch.
  static std::optional<Tiles> of_map(const Launcher& launcher, const LoopLayout& layout,
                                     std::span<const LoopOperand> operands,
                                     std::span<const View> results, bool transposes);
  static std::optional<Tiles> of_reduction(const Launcher& launcher, const LoopLayout& layout,
                                           const ReductionArrays& arrays, const LoopCode& code);

  std::int64_t parts() const { return loop_.parts; }

  // `name` is that of the loop's general kernel, and `code` gives its functions.
  void launch(Launcher& launcher, const std::string& name, const std::function<LoopCode()>& code,
              std::span<const StridedLaunch::Pointer> pointers) const;

 private:
  // An operand or a result. Its size and its start count in bytes, but a counter's in ones.
  struct Stream {
    std::int64_t size = 0;  // Of an element. That of a number is 0.
    std::int64_t start = 0;
    bool in_memory = false;
    bool is_table = false;
    bool in_tiles = true;  // If not, a reduction has one element of it for each row.
    loops::SlotForm form{0, loops::Vectors::none, false, -1};
  };

  explicit Tiles(const LoopLayout& layout) : layout_(layout), loop_(layout.loop()) {}

  void add(std::span<const LoopOperand> operands, bool in_tiles);
  void add(std::span<const View> results, bool in_tiles);

  int lane_axis() const { return loop_.across_rows ? loop_.outer.first : 0; }
  bool has_vectors(std::size_t slot, int axis, std::int64_t width) const;
  bool fits_32_bits(std::size_t slot) const;
  std::int64_t run_bytes(bool of_terms) const;

  bool choose_lanes();
  void divide_along(std::int64_t steps, bool applies);
  bool divide_across(std::int64_t steps);
  bool describe_slots(std::size_t first_vector, std::size_t end_vector);
  std::string definitions() const;

  const LoopLayout& layout_;
  loops::Loop loop_;
  std::vector<Stream> streams_;
  loops::Tiling tiling_{};
};

}  // namespace outlive::detail::codegen
