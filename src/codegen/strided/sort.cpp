// A row that fits a tile is sorted there. A longer one takes a pass over memory for each digit,
// unless so few elements are wanted that selecting them in each tile shortens it.

#include "codegen/ir/ir.hpp"
#include "codegen/strided/row_kernels.hpp"

namespace outlive::detail::codegen {
namespace rows {
namespace {

// Selecting must leave at most a quarter of a row, which must be longer than this.
constexpr std::int64_t worth_selecting = 1024;

Order order_of(DType dtype, bool descending) {
  const std::uint64_t all = ~std::uint64_t{0} >> (64 - 8 * size_of(dtype));
  const std::uint64_t reversed = descending ? all : 0;
  switch (dtype) {
    case DType::f64: return {0x7ff0000000000000, reversed};
    case DType::f32: return {0x7f800000, reversed};
    case DType::f16: return {0x7c00, reversed};
    case DType::bf16: return {0x7f80, reversed};
    case DType::i8:
    case DType::i32:
    case DType::i64: return {0, reversed ^ (all / 2 + 1)};
    case DType::u8:
    case DType::u32:
    case DType::u64:
    case DType::boolean: return {0, reversed};
    default: raise(ErrorKind::unsupported, "elements of {} cannot be sorted", dtype);
  }
}

class Sorter {
 public:
  Sorter(Launcher& launcher, Order order, int bits, View from)
      : launcher_(launcher), order_(order), bits_(bits), elements_(std::move(from)) {}

  void sort(const View& values, const View& positions) {
    const std::int64_t count = (values.valid() ? values : positions).shape()[1];
    if (rows() == 0 || count == 0) return;
    if (length() > UINT32_MAX) {
      raise(ErrorKind::unsupported, "sort: a row has {} elements, and may have at most {}",
            length(), UINT32_MAX);
    }
    while (length() > worth_selecting && 4 * count <= std::min<std::int64_t>(length(), tile_size))
      select(count);
    if (length() > tile_size) return sort_by_passes(count, values, positions);

    SortTask whole = task(count);
    whole.rows_in_tile =
        static_cast<int>(std::min<std::int64_t>(tile_size / length(), digit_values));
    run("sort_in_tile", ceiling(rows(), whole.rows_in_tile), whole,
        {reading(elements_), reading(origins_), writing(values), writing(positions)});
  }

 private:
  std::int64_t rows() const { return elements_.shape()[0]; }
  std::int64_t length() const { return elements_.shape()[1]; }
  std::int64_t tiles() const { return ceiling(length(), tile_size); }

  SortTask task(std::int64_t count) const {
    return {order_, rows(), length(), count, tiles(), bits_, 0, 0, 0};
  }

  void run(std::string_view function, std::int64_t blocks, const SortTask& task,
           std::initializer_list<Pointer> pointers) {
    const Kernel kernel{on_gpu(launcher_) ? "gpu_sort" : "cpu_sort",
                        text("{}<{}>", function, word_type(elements_.dtype()))};
    launch(launcher_, kernel, block_for_each(launcher_, blocks), bytes_of(task), pointers);
  }

  void select(std::int64_t count) {
    const std::int64_t last_tile = length() - (tiles() - 1) * tile_size;
    SortTask selection = task((tiles() - 1) * count + std::min(count, last_tile));
    selection.kept = static_cast<int>(count);
    const View elements = launcher_.allocate(elements_.dtype(), {rows(), selection.count});
    const View origins = launcher_.allocate(DType::u32, elements.shape());
    run("select_in_tile", rows() * tiles(), selection,
        {reading(elements_), reading(origins_), writing(elements), writing(origins)});
    elements_ = elements;
    origins_ = origins;
  }

  void sort_by_passes(std::int64_t count, const View& values, const View& positions) {
    const View counts = launcher_.allocate(DType::u32, {rows(), tiles(), digit_values});
    const View sums = launcher_.allocate(DType::u32, counts.shape());

    // The passes write these in turn, by whether an odd number of passes is still to come.
    std::array<View, 2> elements{count == length() ? values : View()};
    std::array<View, 2> origins;
    const auto made = [&](View& view, DType dtype) {
      if (!view.valid()) view = launcher_.allocate(dtype, elements_.shape());
      return view;
    };

    SortTask pass = task(length());
    for (std::int64_t left = ceiling(bits_, digit_bits); left-- > 0; pass.shift += digit_bits) {
      const bool last = left == 0;
      if (last) pass.count = count;
      const View moved = last ? values : made(elements[left % 2], elements_.dtype());
      const View moved_origins =
          last || !positions.valid() ? View() : made(origins[left % 2], DType::u32);
      run("count_digits", rows() * tiles(), pass, {reading(elements_), writing(counts)});
      scan(launcher_, Combiner::add, counts, sums);
      run("move_by_digit", rows() * tiles(), pass,
          {reading(elements_), reading(origins_), reading(sums), writing(moved),
           writing(moved_origins), writing(last ? positions : View())});
      elements_ = moved;
      origins_ = moved_origins;
    }
  }

  Launcher& launcher_;
  Order order_;
  int bits_;
  View elements_;
  View origins_;  // The positions that they had at first, once they have moved.
};

}  // namespace

void sort_low_bits(Launcher& launcher, int bits, const View& from, const View& values,
                   const View& positions) {
  Sorter(launcher, order_of(from.dtype(), false), bits, from).sort(values, positions);
}

}  // namespace rows

void sort(Launcher& launcher, bool descending, const View& from, const View& values,
          const View& positions) {
  if (!values.valid() && !positions.valid()) return;
  const int bits = 8 * static_cast<int>(size_of(from.dtype()));
  rows::Sorter(launcher, rows::order_of(from.dtype(), descending), bits, from)
      .sort(values, positions);
}

void search_sorted(Launcher& launcher, bool after_equals, const View& sorted, const View& queries,
                   const View& places) {
  if (queries.size() == 0) return;
  const rows::SearchTask task{rows::order_of(sorted.dtype(), false), sorted.size(), queries.size(),
                              after_equals ? 1 : 0};
  rows::launch(launcher, {"rows", text("search_sorted<{}>", rows::word_type(sorted.dtype()))},
               rows::thread_for_each(task.queries), rows::bytes_of(task),
               {rows::reading(task.length > 0 ? sorted : View()), rows::reading(queries),
                rows::writing(places)});
}

}  // namespace outlive::detail::codegen
