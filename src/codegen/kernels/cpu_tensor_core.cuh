#pragma once

// The sum of math/tensor_core.hpp on the CPU's vectors. Each lane is one result, so the bits do not
// depend on the vectors' width.

#include "codegen/kernels/cpu_matrices.cuh"

namespace outlive::generated {

// For factors of the type `Element`, widened. See `FusedSums` for the members.
template <class Element>
class TensorSums {
  using Floats = Vector<f32>;
  using Words = Vector<i32>;
  using Bits = Vector<u32>;
  using Shorts = Vector<short>;
  using UnsignedShorts = Vector<unsigned short>;
  using Doubles = Vector<f64>;
  using HalfFloats [[gnu::vector_size(vector_bytes / 2), gnu::may_alias]] = f32;
  using HalfWords [[gnu::vector_size(vector_bytes / 2)]] = i32;
  static constexpr int lanes = lanes_of<f32>;

 public:
  using Number = f32;

  // A word of `exponents` holds those of two neighbouring terms. The right factor's have the bias
  // of an f32 and the left factor's have none, so their sum is the biased exponent of a product.
  struct alignas(vector_bytes) Run {
    f32 values[run_length];
    short exponents[run_length];
  };
  struct Runs {
    Floats values[run_length];
    Shorts exponents[run_length / 2];
  };

  static INLINE void complete(Run& run) {
    for (int i = 0; i < run_length; ++i)
      run.exponents[i] = biased_exponent(short(math::bit_cast<u32>(run.values[i]) >> 16)) - bias;
  }
  static INLINE void complete(Runs& run) {
#pragma GCC unroll 8
    for (int i = 0; i < run_length / 2; ++i) {
      const Bits pair = Bits(run.values[2 * i]) >> 16 | (Bits(run.values[2 * i + 1]) & 0xffff0000);
      run.exponents[i] = biased_exponent(Shorts(pair));
    }
  }

  static constexpr int cells = 4;

  // This computes in f32, and notes whether any exponent was too far from 0 for that. If one was,
  // it starts again in f64.
  template <int rows, int vectors>
  [[gnu::noinline]] static void add(Pitched<const Run> a, Pitched<const Runs> b, Pitched<f32> c,
                                    int runs, bool fresh) {
    constexpr int count = rows * vectors;
    const auto total = [&](int i) -> Floats& {
      return vector_at(c[i / vectors] + i % vectors * lanes);
    };
    Extremes extremes;
    Floats sums[count];
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) {
      sums[i] = fresh ? Floats{} : total(i);
      extremes.note(sums[i]);
    }
    for (int run = 0; run < runs; ++run)
      add_run<rows, vectors>(a.from(0, run), b.from(0, run), sums, extremes);
    if (extremes.are_ordinary()) {
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i) total(i) = sums[i];
    } else {
      for (int i = 0; i < count; ++i)
        total(i) = add_widely(a[i / vectors], b[i % vectors], fresh ? Floats{} : total(i), runs);
    }
  }

 private:
  static constexpr short bias = 127;
  static constexpr int unit_bits = 25;  // A run's unit lies so far below its greatest exponent.

  // With the first, a product's exponent is negative. With the second it is far too great, even if
  // the other factor is a zero.
  static constexpr short exponent_of_zero = -1024;
  static constexpr short exponent_of_infinity = 4096;

  // While the greatest exponent of each run is within these, its unit and its sum are normal f32s.
  // A product that underflows is then less than a unit, and is cut to zero either way.
  static constexpr short lowest = bias - 100;
  static constexpr short highest = bias + 100;

  // Of the upper half of a float, or of a vector of such halves.
  template <class Halves>
  static INLINE Halves biased_exponent(Halves upper) {
    constexpr short least = math::least_exponent(type_of<Element>) + bias;
    const Halves size = upper & 0x7fff;
    const Halves finite = greater_lanes<Halves>(size >> 7, Halves{} + least);
    return size == 0 ? exponent_of_zero : size >= 0x7f80 ? exponent_of_infinity : finite;
  }

  // The range of the exponents that were seen, but for those of zeros.
  class Extremes {
   public:
    INLINE void note(Shorts exponents) {
      // The sum is negative only for a zero, and so is then great as an unsigned number.
      const auto raised = UnsignedShorts(exponents + bias);
      least_ = raised < least_ ? raised : least_;
      greatest_ = greater_lanes(greatest_, exponents);
    }
    INLINE void note(Floats sums) {
      const Words exponents = Words(sums) >> 23 & 0xff;
      note(Shorts((sums == 0 ? exponent_of_zero & 0xffff : exponents) | exponent_of_zero * 65536));
    }
    INLINE bool are_ordinary() const {
      constexpr unsigned short least_raised = lowest + bias;
      const auto outside = Vector<u64>((Shorts(least_ < least_raised)) | (greatest_ > highest));
      return fold_lanes(outside, [](auto x, auto y) { return x | y; }) == 0;
    }

   private:
    UnsignedShorts least_ = UnsignedShorts{} + 0xffff;
    Shorts greatest_{};
  };

  // The greatest exponent of a run's even products, and that of its odd ones.
  static INLINE Shorts tops_of(const Run& a, const Runs& b) {
    const auto pair = [&](int i) {
      i32 left;
      __builtin_memcpy(&left, a.exponents + 2 * i, sizeof(left));
      return Shorts(Words{} + left) + b.exponents[i];
    };
    Shorts top = pair(0);
#pragma GCC unroll 8
    for (int i = 1; i < run_length / 2; ++i) top = greater_lanes(top, pair(i));
    return top;
  }

  // It leaves the greater in the lower half of each word.
  static INLINE Shorts greater_half(Shorts x) { return greater_lanes(x, Shorts(Words(x) >> 16)); }

  static INLINE Words cut(auto x) { return __builtin_convertvector(x, Words); }

  // a + b, toward zero. The sum may need 33 bits, so it is taken as two exact parts.
  static INLINE Floats cut_sum(Words a, Words b) {
    const Words rest = (a & 0xff) + b;
    const Floats high = __builtin_convertvector((a >> 8) + (rest >> 8), Floats) * 256;
    const Floats low = __builtin_convertvector(rest & 0xff, Floats);
    const Floats near = high + low;
    const Floats lost = low - (near - high);
    return Floats(Words(near) + (lost * near < 0));
  }

  template <int rows, int vectors>
  static INLINE void add_run(Pitched<const Run> a, Pitched<const Runs> b,
                             Floats (&sums)[rows * vectors], Extremes& extremes) {
    constexpr int count = rows * vectors;
    Floats per_unit[count];
    Bits units[count] = {};  // 16 products fit, since each is below 2^27.
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) {
      const Shorts tops = tops_of(*a[i / vectors], *b[i % vectors]);
      extremes.note(tops);
      // These two are powers of two, as floats.
      const auto products = Bits(greater_lanes(greater_half(tops), Shorts{} + lowest)) << 23;
      const auto own = Bits(sums[i]) & 0x7f800000;
      const auto top = Bits(greater_lanes(Shorts(products), Shorts(own)));
      per_unit[i] = Floats((u32(2 * bias + unit_bits) << 23) - top);
    }
#pragma GCC unroll 2
    for (int term = 0; term < run_length; ++term) {
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i) {
        const Floats product = a[i / vectors]->values[term] * b[i % vectors]->values[term];
        units[i] += Bits(cut(product * per_unit[i]));
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) {
      const auto unit = Floats((u32(2 * bias) << 23) - Bits(per_unit[i]));
      sums[i] = cut_sum(Words(units[i]), cut(sums[i] * per_unit[i])) * unit;
    }
  }

  // For any numbers at all. It follows `math::add_tensor_run` step by step.
  [[gnu::noinline]] static Floats add_widely(const Run* a, const Runs* b, Floats start, int runs) {
    alignas(64) f32 sums[lanes];
    vector_at(sums) = start;
    for (int run = 0; run < runs; ++run) {
      alignas(64) i32 tops[lanes];
      vector_at(tops) = (Words(Bits(greater_half(tops_of(a[run], b[run]))) << 16) >> 16) - bias;
      alignas(64) f64 per_unit[lanes];
      for (int i = 0; i < lanes; ++i) {
        const int own = sums[i] != 0 ? math::exponent_of(sums[i], -126) : -133;
        tops[i] = lesser(greater(tops[i], own), 2 * bias);
        per_unit[i] = math::power_of_two<f64>(unit_bits - tops[i]);
      }
      alignas(64) f64 ordinary[lanes];
      alignas(64) f64 units[lanes];
      for (int half = 0; half < lanes; half += lanes / 2) {
        const auto widened = [&](const void* floats) {
          return __builtin_convertvector(static_cast<const HalfFloats*>(floats)[half / (lanes / 2)],
                                         Doubles);
        };
        // What is not finite gives any number here, which `ordinary` then replaces.
        const auto units_of = [&](Doubles x) {
          return __builtin_convertvector(x * vector_at(per_unit + half), HalfWords);
        };
        Doubles all = widened(sums);
        const Doubles own = __builtin_convertvector(units_of(all), Doubles);
        HalfWords cut_products{};
        for (int term = 0; term < run_length; ++term) {
          const Doubles product = f64(a[run].values[term]) * widened(b[run].values + term);
          all += product;
          cut_products += units_of(product);
        }
        vector_at(ordinary + half) = all;
        vector_at(units + half) = own + __builtin_convertvector(cut_products, Doubles);
      }
      for (int i = 0; i < lanes; ++i) {
        const f32 sum = math::cut_to_float(units[i] * math::power_of_two<f64>(tops[i] - unit_bits));
        sums[i] = is_finite(ordinary[i]) ? sum : f32(ordinary[i]);
      }
    }
    return vector_at(sums);
  }

  static INLINE bool is_finite(f64 x) { return __builtin_fabs(x) < math::infinity<f64>(); }
};

}  // namespace outlive::generated
