#pragma once

/// \file
/// These are products of bf16 or f16 on the tensor cores, which are summed in f32, for sm_90a
/// alone. A warpgroup is 128 threads, from a multiple of 128 on. All of them make each call
/// together.

#include <outlive/hopper/shared.cuh>

struct __nv_bfloat16;  // NOLINT(bugprone-reserved-identifier)
struct __half;         // NOLINT(bugprone-reserved-identifier)

namespace outlive::hopper {

namespace detail {
// nvcc's pass for the host has no architecture, and must take everything.
#if !defined(__CUDA_ARCH__) || defined(__CUDA_ARCH_FEAT_SM90_ALL)
inline constexpr bool has_wgmma = true;
#else
inline constexpr bool has_wgmma = false;
#endif
#if defined(__CUDA_ARCH_SPECIFIC__) || defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
inline constexpr bool has_setmaxnreg = true;
#else
inline constexpr bool has_setmaxnreg = has_wgmma;
#endif

// The formats of the factors, by the instruction's names for them.
struct Half {
  static constexpr char names[] = ".f16.f16";
};
struct Bfloat {
  static constexpr char names[] = ".bf16.bf16";
};
template <class T>
struct Format {
  using Is = void;
};
template <>
struct Format<__half> {
  using Is = Half;
};
template <>
struct Format<__nv_bfloat16> {
  using Is = Bfloat;
};

// These depend on their callers' template parameters, so only a kernel that uses one is refused.
template <int... dependent>
__device__ void require_wgmma() {
  static_assert(has_wgmma || sizeof...(dependent) == 0,
                "outlive/hopper.cuh: mma needs a Hopper GPU (compute capability 9.0, as sm_90a); "
                "on other cards use cuBLAS, or the wmma of <mma.h>");
}
template <int count>
__device__ void require_setmaxnreg() {
  static_assert(has_setmaxnreg || count < 0,
                "outlive/hopper.cuh: shrink_registers and grow_registers need an architecture with "
                "its own instructions, such as sm_90a, and an NVRTC that knows the card");
}
}  // namespace detail

/// Lowers the warpgroup's registers for each thread to `count`, a multiple of 8 from 24 to 256.
/// Those who only copy can so leave theirs to those who multiply. It needs
/// `__launch_bounds__(threads, 1)`.
template <int count>
__device__ void shrink_registers() {
  detail::require_setmaxnreg<count>();
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}

/// Raises the warpgroup's registers for each thread to `count`, under the same conditions.
template <int count>
__device__ void grow_registers() {
  detail::require_setmaxnreg<count>();
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

/// A Factor is a factor of `mma` in shared memory, 16 deep in k, the axis that is summed over.
template <class T, bool transposed>
struct Factor {
  static_assert(!detail::is_same<typename detail::Format<T>::Is, void>,
                "mma multiplies __nv_bfloat16 or __half");

  // The fields count 16 bytes: the start, the step between panels, and that between 8 rows.

  /// Describes the factor that starts at `first`. Use `columns_from` or `rows_from` to make one.
  __device__ Factor(const T* first, unsigned panel_bytes) {
    constexpr unsigned long long swizzle_128 = 1ULL << 62;
    descriptor = (detail::shared_address(first) & 0x3ffff) >> 4 | panel_bytes >> 4 << 16 |
                 1024ULL >> 4 << 32 | swizzle_128;
  }

  unsigned long long descriptor;
};

/// Returns the 16 columns from `k` on, a multiple of 16. It is for a factor in which k runs along
/// the rows, as in a row-major A.
template <class T, int rows>
__device__ Factor<T, false> columns_from(const Panel<T, rows>& panel, int k) {
  return {&panel.elements[0][k], 16};
}

/// Returns the 16 rows from `k` on, a multiple of 16. It is for a factor in which k runs down the
/// columns, as in a row-major B. One that is wider than 64 goes on in the panels that follow
/// `panel` in its array.
template <class T, int rows>
__device__ Factor<T, true> rows_from(const Panel<T, rows>& panel, int k) {
  return {&panel.elements[k][0], sizeof panel};
}

/// An Accumulator is a thread's share of a warpgroup's 64 x n sums. Each warp has 16 rows. Index it
/// only with constants, as in an unrolled loop, so that it stays in registers.
template <int n>
struct Accumulator {
  static_assert(n == 8 || n == 16 || n == 32 || n == 48 || n == 72 || n == 96 ||
                    (n % 64 == 0 && n > 0 && n <= 256),
                "an Accumulator is 8, 16, 32, 48, 64, 72, 96, 128, 192 or 256 wide");
  static constexpr int size = n / 2;

  /// Returns the row of `values[i]`, in a block of one dimension.
  __device__ static int row(int i) {
    return threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4 + i / 2 % 2 * 8;
  }

  /// Returns the column of `values[i]`, in a block of one dimension.
  __device__ static int column(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

  float values[size];
};

/// A Fragment is a thread's share of a first factor of 64 x 16 that is in registers. Each word has
/// two elements, and they lie as those of an `Accumulator<16>` do.
template <class T>
struct Fragment {
  unsigned pairs[4];
};

/// A Rounded is an accumulator rounded to `T`, in half the registers.
template <class T, int n>
class Rounded {
 public:
  /// Leaves the elements unset.
  Rounded() = default;

  /// Rounds each sum to nearest.
  __device__ explicit Rounded(const Accumulator<n>& sums) {
#pragma unroll
    for (int i = 0; i < n / 4; ++i) {
      const float low = sums.values[2 * i];
      const float high = sums.values[2 * i + 1];
      if constexpr (detail::is_same<typename detail::Format<T>::Is, detail::Half>) {
        asm volatile("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pairs_[i]) : "f"(high), "f"(low));
      } else {
        asm volatile("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pairs_[i]) : "f"(high), "f"(low));
      }
    }
  }

  /// Returns the 16 columns from `k` on, a constant multiple of 16, as the first factor of another
  /// product.
  __device__ Fragment<T> columns_from(int k) const {
    return {{pairs_[k / 4], pairs_[k / 4 + 1], pairs_[k / 4 + 2], pairs_[k / 4 + 3]}};
  }

  /// One warp writes its 16 rows, and the 64 columns from `column` on, a constant multiple of 64.
  __device__ void store(Panel<T, 16>& to, int column) const {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int step = 0; step < 64; step += 16) {
      const unsigned* four = &pairs_[(column + step) / 4];
      const unsigned row = detail::shared_address(&to(lane % 16, step + lane / 16 * 8));
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
                   "r"(four[0]), "r"(four[1]), "r"(four[2]), "r"(four[3])
                   : "memory");
    }
  }

 private:
  unsigned pairs_[n / 4];
};

// The instruction names each of its registers.
// clang-format off
#define OUTLIVE_NAMES_8 "%0, %1, %2, %3"
#define OUTLIVE_NAMES_16 OUTLIVE_NAMES_8 ", %4, %5, %6, %7"
#define OUTLIVE_NAMES_32 OUTLIVE_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define OUTLIVE_NAMES_48 OUTLIVE_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define OUTLIVE_NAMES_64 OUTLIVE_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define OUTLIVE_NAMES_72 OUTLIVE_NAMES_64 ", %32, %33, %34, %35"
#define OUTLIVE_NAMES_96 OUTLIVE_NAMES_64 \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46" \
  ", %47"
#define OUTLIVE_NAMES_128 OUTLIVE_NAMES_96 \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62" \
  ", %63"
#define OUTLIVE_NAMES_192 OUTLIVE_NAMES_128 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78" \
  ", %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93" \
  ", %94, %95"
#define OUTLIVE_NAMES_256 OUTLIVE_NAMES_192 \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110" \
  ", %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125" \
  ", %126, %127"
#define OUTLIVE_SUMS_8(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define OUTLIVE_SUMS_16(d, i) OUTLIVE_SUMS_8(d, i), OUTLIVE_SUMS_8(d, i + 4)
#define OUTLIVE_SUMS_32(d, i) OUTLIVE_SUMS_16(d, i), OUTLIVE_SUMS_16(d, i + 8)
#define OUTLIVE_SUMS_48(d, i) OUTLIVE_SUMS_32(d, i), OUTLIVE_SUMS_16(d, i + 16)
#define OUTLIVE_SUMS_64(d, i) OUTLIVE_SUMS_32(d, i), OUTLIVE_SUMS_32(d, i + 16)
#define OUTLIVE_SUMS_72(d, i) OUTLIVE_SUMS_64(d, i), OUTLIVE_SUMS_8(d, i + 32)
#define OUTLIVE_SUMS_96(d, i) OUTLIVE_SUMS_64(d, i), OUTLIVE_SUMS_32(d, i + 32)
#define OUTLIVE_SUMS_128(d, i) OUTLIVE_SUMS_64(d, i), OUTLIVE_SUMS_64(d, i + 32)
#define OUTLIVE_SUMS_192(d, i) OUTLIVE_SUMS_128(d, i), OUTLIVE_SUMS_64(d, i + 64)
#define OUTLIVE_SUMS_256(d, i) OUTLIVE_SUMS_128(d, i), OUTLIVE_SUMS_128(d, i + 64)

// Each width, with the numbers of the operands that follow its sums.
#define OUTLIVE_EACH_WIDTH(MMA) \
  MMA(8, 4, 5, 6, 7, 8, 9, 10, 11); \
  MMA(16, 8, 9, 10, 11, 12, 13, 14, 15); \
  MMA(32, 16, 17, 18, 19, 20, 21, 22, 23); \
  MMA(48, 24, 25, 26, 27, 28, 29, 30, 31); \
  MMA(64, 32, 33, 34, 35, 36, 37, 38, 39); \
  MMA(72, 36, 37, 38, 39, 40, 41, 42, 43); \
  MMA(96, 48, 49, 50, 51, 52, 53, 54, 55); \
  MMA(128, 64, 65, 66, 67, 68, 69, 70, 71); \
  MMA(192, 96, 97, 98, 99, 100, 101, 102, 103); \
  MMA(256, 128, 129, 130, 131, 132, 133, 134, 135)
#define OUTLIVE_MMA(width, ADD, TYPES, FACTORS, ...)                                           \
  if constexpr (n == width)                                                                    \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                            \
                 "  wgmma.mma_async.sync.aligned.m64n" #width "k16.f32%" #TYPES                \
                 "  {" OUTLIVE_NAMES_##width "}, " FACTORS "; }"                               \
                 : OUTLIVE_SUMS_##width(sums.values, 0)                                        \
                 : "r"(int{add}), "C"(detail::Format<T>::Is::names), "l"(b.descriptor),        \
                   "n"(int{transposed_b}), __VA_ARGS__                                         \
                 : "memory")
#define OUTLIVE_FROM_SHARED(width, ADD, TYPES, B, TURN_B, A, TURN_A, ...)                      \
  OUTLIVE_MMA(width, ADD, TYPES, "%" #A ", %" #B ", add, 1, 1, %" #TURN_A ", %" #TURN_B,       \
              "l"(a.descriptor), "n"(int{transposed_a}))
#define OUTLIVE_FROM_REGISTERS(width, ADD, TYPES, B, TURN_B, A0, A1, A2, A3)                   \
  OUTLIVE_MMA(width, ADD, TYPES,                                                               \
              "{%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %" #B ", add, 1, 1, %" #TURN_B,       \
              "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]))
// clang-format on

namespace detail {
// Keeps the compiler from moving a use of the sums across this point.
template <int n>
__device__ void pin(Accumulator<n>& sums) {
#pragma unroll
  for (int i = 0; i < n / 2; ++i) asm volatile("" : "+f"(sums.values[i])::"memory");
}
}  // namespace detail

/// Begins a batch of `mma` on these accumulators.
template <int... n>
__device__ void begin_mma(Accumulator<n>&... sums) {
  detail::require_wgmma<0, n...>();
  (detail::pin(sums), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

/// Starts sums += a b, or sums = a b unless `add`, for a of 64 x 16 and b of 16 x n.
template <int n, class T, bool transposed_a, bool transposed_b>
__device__ void mma(Accumulator<n>& sums, Factor<T, transposed_a> a, Factor<T, transposed_b> b,
                    bool add = true) {
  detail::require_wgmma<n>();
  OUTLIVE_EACH_WIDTH(OUTLIVE_FROM_SHARED);
}

/// Starts the same with `a` in registers, which must keep their values until the batch has been
/// awaited.
template <int n, class T, bool transposed_b>
__device__ void mma(Accumulator<n>& sums, Fragment<T> a, Factor<T, transposed_b> b,
                    bool add = true) {
  detail::require_wgmma<n>();
  OUTLIVE_EACH_WIDTH(OUTLIVE_FROM_REGISTERS);
}

/// Ends a batch.
template <int unused = 0>
__device__ void commit_mma() {
  detail::require_wgmma<unused>();
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all of this warp's batches but the `pending` latest. Their factors may then be
/// overwritten, and their `sums` read.
template <int pending = 0, int... n>
__device__ void wait_mma(Accumulator<n>&... sums) {
  detail::require_wgmma<pending>();
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
  (detail::pin(sums), ...);
}

#undef OUTLIVE_NAMES_8
#undef OUTLIVE_NAMES_16
#undef OUTLIVE_NAMES_32
#undef OUTLIVE_NAMES_48
#undef OUTLIVE_NAMES_64
#undef OUTLIVE_NAMES_72
#undef OUTLIVE_NAMES_96
#undef OUTLIVE_NAMES_128
#undef OUTLIVE_NAMES_192
#undef OUTLIVE_NAMES_256
#undef OUTLIVE_SUMS_8
#undef OUTLIVE_SUMS_16
#undef OUTLIVE_SUMS_32
#undef OUTLIVE_SUMS_48
#undef OUTLIVE_SUMS_64
#undef OUTLIVE_SUMS_72
#undef OUTLIVE_SUMS_96
#undef OUTLIVE_SUMS_128
#undef OUTLIVE_SUMS_192
#undef OUTLIVE_SUMS_256
#undef OUTLIVE_EACH_WIDTH
#undef OUTLIVE_MMA
#undef OUTLIVE_FROM_SHARED
#undef OUTLIVE_FROM_REGISTERS

}  // namespace outlive::hopper
