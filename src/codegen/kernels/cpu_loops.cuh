#pragma once

// Strided maps and reductions on the CPU. A block is a task for one thread, which it takes in
// pieces. An array whose piece is not contiguous goes through a buffer, so each function is in one
// loop, and that loop has no stride and is vectorised.

#include "codegen/kernels/cpu.cuh"
#include "codegen/kernels/uniform_streams.cuh"

namespace outlive::generated {

using loops::cpu_piece;

struct alignas(64) Buffer {
  char bytes[cpu_piece * sizeof(complex128) + 64];  // No multiple of a page, for the cache's sake.
};

// So many neighbours along some axes, at one place along the others.
struct Piece {
  const Loop& loop;
  AxisRange along;
  i64 first;
  int count;
  AxisRange others;
  i64 place;
  Buffer* buffers;  // One for each slot.
};

// How far from an array's start the element `at` of a piece lies.
[[gnu::noinline]] inline i64 offset_of(const Piece& piece, const Slot& slot, int at) {
  const auto within = [&](AxisRange axes, u64 place) {
    i64 offset = 0;
    for (int axis = axes.first; place != 0; ++axis) {
      const u64 extent = piece.loop.extents[axis];
      const u64 rest = place < extent ? 0 : place / extent;
      offset += i64(place - rest * extent) * slot.strides[axis];
      place = rest;
    }
    return offset;
  };
  return within(piece.others, piece.place) + within(piece.along, piece.first + at);
}

// How many elements of a piece lie along its innermost axis, from the element `at` on.
[[gnu::noinline]] inline int straight(const Piece& piece, int at) {
  const i64 extent = piece.loop.extents[piece.along.first];
  return int(lesser<i64>(piece.count - at, extent - (piece.first + at) % extent));
}

INLINE bool is_contiguous(const Piece& piece, const Slot& slot) {
  return slot.strides[piece.along.first] == 1 && straight(piece, 0) == piece.count;
}

// Calls `visit(at, offset)` for each element of a piece.
template <class Visit>
INLINE void for_each_offset(const Piece& piece, const Slot& slot, const Visit& visit) {
  const i64 stride = slot.strides[piece.along.first];
  for (int at = 0; at < piece.count;) {
    i64 offset = offset_of(piece, slot, at);
    for (const int end = at + straight(piece, at); at < end; ++at, offset += stride) {
      visit(at, offset);
      asm("");  // To vectorise this would cost more time in the compiler than it saves.
    }
  }
}

// Copies the first element over the next, and so on in doubling steps.
[[gnu::noinline]] inline void repeat_first(char* bytes, int size, int count) {
  for (int done = 1; done < count; done *= 2)
    memcpy(bytes + done * size, bytes, lesser(done, count - done) * size);
}

template <int size>
[[gnu::noinline]] const void* fetch(const Piece& piece, const Slot& slot, const void* array,
                                    char* buffer) {
  const char* from = static_cast<const char*>(array);
  if (is_contiguous(piece, slot)) return from + offset_of(piece, slot, 0) * size;
  if (slot.strides[piece.along.first] == 0 && straight(piece, 0) == piece.count) {
    memcpy(buffer, from + offset_of(piece, slot, 0) * size, size);
    repeat_first(buffer, size, piece.count);
  } else {
    for_each_offset(piece, slot, [&](int at, i64 offset) {
      memcpy(buffer + at * size, from + offset * size, size);
    });
  }
  return buffer;
}

template <int size>
[[gnu::noinline]] void spread(const Piece& piece, const Slot& slot, const char* buffer,
                              void* array) {
  for_each_offset(piece, slot, [&](int at, i64 offset) {
    memcpy(static_cast<char*>(array) + offset * size, buffer + at * size, size);
  });
}

template <class T, int slot>
struct Input {
  INLINE void load(const Slot* slots, const Piece& piece) {
    run = static_cast<const T*>(
        fetch<sizeof(T)>(piece, slots[slot], array, piece.buffers[slot].bytes));
  }
  INLINE T operator[](int lane) const {
    // GCC cannot vectorise the load of a bool.
    if constexpr (is<T, bool>) return reinterpret_cast<const u8*>(run)[lane] != 0;
    return run[lane];
  }

  const T* array;
  const T* run;
};

// GCC cannot vectorise the store of a whole struct.
struct HalfReference {
  INLINE void operator=(auto half) { bits = half.bits; }

  unsigned short& bits;
};

// `load` only finds where the run is to go.
template <class T, int slot>
struct Output {
  INLINE void load(const Slot* slots, const Piece& piece) {
    buffered = !is_contiguous(piece, slots[slot]);
    run = buffered ? reinterpret_cast<T*>(piece.buffers[slot].bytes)
                   : array + offset_of(piece, slots[slot], 0);
  }
  INLINE void store(const Slot* slots, const Piece& piece) const {
    if (buffered) spread<sizeof(T)>(piece, slots[slot], piece.buffers[slot].bytes, array);
  }
  INLINE decltype(auto) operator[](int lane) {
    if constexpr (is_half<T>) {
      return HalfReference{run[lane].bits};
    } else {
      return run[lane];
    }
  }

  T* array;
  T* run;
  bool buffered;
};

[[gnu::noinline]] inline void count_into(const Piece& piece, const Slot& slot, i64* run) {
  const i64 stride = slot.strides[piece.along.first];
  for (int at = 0; at < piece.count;) {
    i64 number = slot.value[0] + offset_of(piece, slot, at);
    for (const int end = at + straight(piece, at); at < end; ++at, number += stride)
      run[at] = number;
  }
}

template <class T, int slot>
struct Counter {
  INLINE void load(const Slot* slots, const Piece& piece) {
    run = reinterpret_cast<T*>(piece.buffers[slot].bytes);
    count_into(piece, slots[slot], run);
  }
  INLINE T operator[](int lane) const { return run[lane]; }

  T* run;
};

// Calls `compute(lane)` for each element of a piece, between the loads and the stores.
template <class In, class Out, class Compute>
INLINE void sweep(const Slot* slots, const Piece& piece, In& in, Out& out, const Compute& compute) {
  in.each([&](auto& stream) { stream.load(slots, piece); });
  out.each([&](auto& stream) { stream.load(slots, piece); });
  INDEPENDENT
  for (int lane = 0, count = piece.count; lane < count; ++lane) compute(lane);
  out.each([&](auto& stream) { stream.store(slots, piece); });
}

struct NoStreams {
  INLINE void each(const auto&) {}
};

// All elements are one row, and a block is one part of it.
template <class F, int slots>
[[gnu::flatten]] void map(const loops::Task<slots>& task, typename F::Operands in,
                          typename F::Results out) {
  const Loop& loop = task.loop;
  Buffer buffers[slots];
  Piece piece{loop, loop.inner, i64(blockIdx.x) << loop.team_bits, 0, loop.outer, 0, buffers};
  const i64 end = lesser(loop.count, piece.first + (1 << loop.team_bits));
  for (; piece.first < end; piece.first += piece.count) {
    piece.count = int(lesser<i64>(cpu_piece, end - piece.first));
    if (loop.extents[0] >= 64) piece.count = straight(piece, 0);  // It may then need no buffer.
    sweep(task.slots, piece, in, out, [&](int lane) { F::apply(in, out, lane); });
  }
}

// One block of a reduction: the same part of some rows. A `States` holds the states of a piece,
// with an array for each of their numbers.
template <class F, int slots>
struct Tile {
  using State = typename F::State;
  using States = typename F::StateArrays;
  using Finished = typename F::Finished;

  // A piece of the elements from `at` on of one row, or of the element `at` of all rows.
  Piece along(int row, i64 at) {
    const int count = int(lesser<i64>(cpu_piece, end - at));
    return {loop, loop.inner, at, count, loop.outer, first_row + row, buffers};
  }
  Piece across(i64 at) { return {loop, loop.outer, first_row, rows, loop.inner, at, buffers}; }

  [[gnu::noinline, gnu::flatten]] void read(const Piece& piece, States& __restrict__ states) {
    if (loop.stage == Stage::terms) {
      auto in = operands;
      NoStreams out;
      sweep(task.slots, piece, in, out, [&](int lane) { states.set(lane, F::term(in, lane)); });
      return;
    }
    const State* partial = static_cast<const State*>(from) + piece.first +
                           piece.place * (loop.across_rows ? loop.rows : loop.count);
    for (int i = 0; i < piece.count; ++i) {
      states.set(i, partial[i]);
      asm("");
    }
  }

  [[gnu::noinline, gnu::flatten]] static State combine_all(States& states, int count) {
    States spare;
    States* terms = &states;
    for (States* pairs = &spare; count > 1; count = (count + 1) / 2) {
      INDEPENDENT
      for (int i = 0; i < count / 2; ++i)
        pairs->set(i, F::combine(terms->get(2 * i), terms->get(2 * i + 1)));
      if (count % 2 != 0) pairs->set(count / 2, terms->get(count - 1));
      States* const spent = terms;
      terms = pairs;
      pairs = spent;
    }
    return terms->get(0);
  }

  [[gnu::noinline, gnu::flatten]] static void combine_each(States& __restrict__ earlier,
                                                           const States& __restrict__ later,
                                                           int count) {
    for (int i = 0; i < count; ++i) earlier.set(i, F::combine(earlier.get(i), later.get(i)));
  }

  // These two leave the state of each row in `stack[0]`.
  void combine_along() {
    for (int row = 0; row < rows; ++row) {
      int pieces = 0;
      for (i64 at = first; at < end; at += cpu_piece) {
        const Piece piece = along(row, at);
        read(piece, stack[2]);
        stack[1].set(pieces++, combine_all(stack[2], piece.count));
      }
      stack[0].set(row, combine_all(stack[1], pieces));
    }
  }

  void combine_across() {
    int depth = 0;
    for (i64 at = first; at < end; ++at) {
      read(across(at), stack[depth++]);
      // Each trailing 1 in the number of a term completes a subtree, and the last term all of them.
      for (i64 ones = at + 1 == end ? -1 : at - first; ones % 2 != 0 && depth > 1; ones >>= 1) {
        --depth;
        combine_each(stack[depth - 1], stack[depth], rows);
      }
    }
  }

  [[gnu::noinline, gnu::flatten]] void apply(const Piece& piece,
                                             const typename F::FinishedArrays& __restrict__ each) {
    auto in = operands;
    auto out = applied;
    sweep(task.slots, piece, in, out, [&](int lane) { F::apply(each.get(lane), in, out, lane); });
  }

  void apply_all(const typename F::FinishedArrays& finished) {
    if (loop.across_rows) {
      for (i64 at = first; at < end; ++at) apply(across(at), finished);
      return;
    }
    typename F::FinishedArrays repeated;
    for (int row = 0; row < rows; ++row) {
      const Finished own = finished.get(row);
      for (int i = 0, count = along(row, first).count; i < count; ++i) repeated.set(i, own);
      for (i64 at = first; at < end; at += cpu_piece) apply(along(row, at), repeated);
    }
  }

  const loops::Task<slots>& task;
  const Loop& loop;
  typename F::Operands operands;
  typename F::Applied applied;
  const void* from;
  i64 first_row;
  int rows;
  i64 first;
  i64 end;
  Buffer* buffers;
  States* stack;
};

// `from` is what the launch before has left, and `to` is for the next.
template <class F, int slots>
[[gnu::flatten]] void reduce(const loops::Task<slots>& task, typename F::Operands operands,
                             typename F::FinishOperands in, typename F::Results out,
                             typename F::Applied applied, const void* from, void* to) {
  using Finished = typename F::Finished;
  const Loop& loop = task.loop;
  const i64 part = blockIdx.x % loop.parts;
  const i64 first_row = blockIdx.x / loop.parts << loop.width_bits;
  const int rows = int(lesser<i64>(1 << loop.width_bits, loop.rows - first_row));
  const i64 first = part << loop.team_bits;
  const i64 end = lesser(loop.count, first + (1 << loop.team_bits));
  Buffer buffers[slots];
  typename F::StateArrays stack[loops::cpu_band_bits + 1];
  typename F::FinishedArrays finished;
  Tile<F, slots> tile{task, loop,  operands, applied, from, first_row,
                      rows, first, end,      buffers, stack};
  const auto for_each_row = [&](const auto& visit) {
    for (int row = 0; row < rows; ++row) {
      visit(row);
      asm("");
    }
  };

  if (!F::applies || loop.stage != Stage::apply) {
    loop.across_rows ? tile.combine_across() : tile.combine_along();
    if (loop.parts > 1) {
      return for_each_row([&](int row) {
        const i64 at = state_index(loop, first_row + row, part, loop.parts);
        static_cast<typename F::State*>(to)[at] = stack[0].get(row);
      });
    }
    sweep(task.slots, tile.across(0), in, out, [&](int row) {
      const Finished whole = F::finish(stack[0].get(row), in, out, row);
      if constexpr (F::applies) finished.set(row, whole);
    });
  }

  if constexpr (F::applies) {
    if (loop.stage == Stage::states) {
      return for_each_row(
          [&](int row) { static_cast<Finished*>(to)[first_row + row] = finished.get(row); });
    }
    if (loop.stage == Stage::apply) {
      for_each_row(
          [&](int row) { finished.set(row, static_cast<const Finished*>(from)[first_row + row]); });
    }
    tile.apply_all(finished);
  }
}

}  // namespace outlive::generated
