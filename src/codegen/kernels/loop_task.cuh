#pragma once

// What the host tells the kernel of a strided map or reduction. The host compiler builds it too.

namespace outlive::loops {

// The axes of a View, and one more, since a reduction has at least one of each kind.
constexpr int max_axes = 9;

constexpr int max_gpu_threads = 512;
constexpr int gpu_states = 4;     // A thread combines so many partial states.
constexpr int cpu_piece = 1024;   // One vectorised loop takes up to so many elements.
constexpr int cpu_band_bits = 5;  // A task that runs across rows takes up to 2^5 terms of each.

// Some neighbouring axes of a Loop. The first is the innermost.
struct AxisRange {
  int first;
  int end;
};

// What one launch of a reduction reads.
enum class Stage : unsigned char {
  terms,   // The operands.
  states,  // The partial states of the launch before.
  apply,   // The operands again, and what `finish` returned in the launch before.
};

// The elements lie in rows. In a reduction the inner axes are reduced, and the outer ones are kept.
struct Loop {
  long long extents[max_axes];
  AxisRange inner;
  AxisRange outer;
  long long rows;
  long long count;  // Of the elements or the partial states in a row.
  long long parts;  // A row is split into so many, which are aligned runs of 2^k.

  // A part belongs to a team of 2^team_bits threads, or on the CPU has so many elements. In a
  // GPU's map a team has one part for each member. A block takes 2^width_bits teams.
  int team_bits;
  int width_bits;

  Stage stage;
  bool across_rows;  // Neighbours in memory are in different rows, and so are neighbouring threads.
  bool interleaved;  // The threads of a GPU's map take turns, since no vector could be stored.
};

// One operand or result.
struct Slot {
  long long strides[max_axes];

  // The bytes of a number; the start of a counter; or a table's span, and the offset of its start.
  long long value[2];
};

template <int count>
struct Task {
  Loop loop;
  Slot slots[count];
};

}  // namespace outlive::loops
