#pragma once

// What the passes of the dnn library share. A pass is the arithmetic of one trip over dense arrays,
// and each backend supplies the loops. The host compiler and NVRTC both build these files.
//
// A map has `void step<Form>(Signed at)`, for the elements from `at` on.
//
// A fold reduces each set of an array. It has a `State<Real>`, empty by default, and:
//   terms<Form>(place)                      reads the elements at a place
//   add(state, term), merge(state, other)
//   finish<Form>(state, place, leader)      gives a `Summary<Real>`; only a leader may write
//   apply<Form>(place, summaries)           writes the results at a place

#ifndef __CUDACC_RTC__
#include <math.h>  // NOLINT(modernize-deprecated-headers): a GPU has these in the global namespace.
#endif

#include "math/convert.hpp"
#include "math/multiply_add.hpp"

namespace outlive::math::dnn {

// Every array is aligned to this many bytes, which a GPU thread reads at once.
constexpr int pack_bytes = 16;

template <class T, int width>
struct alignas(sizeof(T) * width < pack_bytes ? sizeof(T) * width : pack_bytes) Pack {
  T lanes[width];

  OUTLIVE_MATH T& operator[](int lane) { return lanes[lane]; }
  OUTLIVE_MATH const T& operator[](int lane) const { return lanes[lane]; }
};

// An array that is null, or holds either the pass's dtype or, if `wide`, that dtype's accumulator.
struct Parameter {
  void* data = nullptr;
  bool wide = false;
};

// How a pass runs: on `width` adjacent elements at once, computing in Real.
template <class StoredType, class WideType, class RealType, int lane_count>
struct Form {
  using Stored = StoredType;
  using Wide = WideType;
  using Real = RealType;
  using Values = Pack<Real, lane_count>;
  using Single = Form<Stored, Wide, Real, 1>;
  static constexpr int width = lane_count;

  static OUTLIVE_MATH Real infinity() { return static_cast<Real>(bit_cast<double>(infinity_bits)); }

  static OUTLIVE_MATH Values all(Real value) {
    Values values;
    for (int i = 0; i < width; ++i) values[i] = value;
    return values;
  }

  template <class T = Stored>
  static OUTLIVE_MATH Values load(const void* array, Signed at) {
    const auto pack = read<Pack<T, width>>(static_cast<const T*>(array) + at);
    Values values;
    for (int i = 0; i < width; ++i) values[i] = static_cast<Real>(pack[i]);
    return values;
  }

  template <class T = Stored>
  static OUTLIVE_MATH void store(void* array, Signed at, const Values& values) {
    Pack<T, width> pack;
    for (int i = 0; i < width; ++i) pack[i] = static_cast<T>(values[i]);
    write(static_cast<T*>(array) + at, pack);
  }

  // The elements from `at` on, or with `same` that one in every lane.
  static OUTLIVE_MATH Values load(const Parameter& parameter, Signed at, bool same, Real absent) {
    if (parameter.data == nullptr) return all(absent);
    if (same) return all(get(parameter, at));
    return parameter.wide ? load<Wide>(parameter.data, at) : load(parameter.data, at);
  }

  static OUTLIVE_MATH Real get(const Parameter& parameter, Signed at) {
    if (parameter.wide) return Single::template load<Wide>(parameter.data, at)[0];
    return Single::load(parameter.data, at)[0];
  }

  static OUTLIVE_MATH void set(const Parameter& parameter, Signed at, Real value) {
    if (parameter.data == nullptr) return;
    parameter.wide ? Single::template store<Wide>(parameter.data, at, {{value}})
                   : Single::store(parameter.data, at, {{value}});
  }
};

// An array as [outer, rows, groups, columns]. A set is the elements of one outer index and group.
struct Sets {
  Signed outer = 1;
  Signed rows = 1;
  Signed groups = 1;
  Signed columns = 1;
};

// The first of a pack of elements. Its lanes are columns or, where there is only one, groups.
struct Place {
  Signed at = 0;
  Signed set = 0;
  Signed row = 0;
  Signed group = 0;
  Signed column = 0;
};

template <class Real>
struct Pair {
  Real first = 0;
  Real second = 0;
};

template <class F>
using Terms = Pack<Pair<typename F::Real>, F::width>;

// A fold may lack `apply`, and may say that its summaries do not depend on its terms.
template <class Pass>
constexpr bool applies = !requires { Pass::only_sums; };

template <class Pass>
OUTLIVE_MATH bool needs_terms(const Pass& pass) {
  if constexpr (requires { pass.needs_terms(); }) return pass.needs_terms();
  return true;
}

// For a fold that only adds.
struct Summing {
  template <class Real>
  using State = Pair<Real>;
  template <class Real>
  using Summary = Pair<Real>;

  template <class Real>
  static OUTLIVE_MATH void add(Pair<Real>& sums, const Pair<Real>& term) {
    sums.first += term.first;
    sums.second += term.second;
  }

  template <class Real>
  static OUTLIVE_MATH void merge(Pair<Real>& sums, const Pair<Real>& other) {
    add(sums, other);
  }
};

}  // namespace outlive::math::dnn
