// The part of sparse patterns that needs a device: sealing them.

#include <new>
#include <stdexcept>

#include "core/format.hpp"
#include "core/host_memory.hpp"
#include "core/sparse_pattern.hpp"
#include "device/transfers.hpp"

namespace outlive::sparse {
namespace {

using detail::HostPattern;
using detail::Internals;
using detail::Placement;
using detail::Runtime;
using detail::SealedPattern;

void submit(Runtime& runtime, const auto&... commands) {
  auto work = std::make_unique<detail::Work>();
  (record(work->program, commands), ...);
  runtime.submit(work);
}

const SealedPattern& contents(const char* operation, const Pattern& pattern) {
  if (!pattern.valid()) detail::refuse("{}: the Pattern refers to nothing", operation);
  return *SealedPattern::behind(pattern);
}

Pattern handle(std::shared_ptr<const SealedPattern> contents) {
  Pattern pattern;
  SealedPattern::behind(pattern) = std::move(contents);
  return pattern;
}

std::shared_ptr<SealedPattern> seal(const char* operation, Runtime& runtime,
                                    const std::function<HostPattern()>& build) {
  const auto result = std::make_shared<SealedPattern>();
  // A few indices can describe a pattern that no machine holds.
  result->host = detail::within_memory(build, [&] {
    return detail::text("{}: the pattern does not fit in the host's memory", operation);
  });
  const std::vector<std::byte>& bytes = *result->host.indices;
  const View memory = runtime.allocate(Placement::sealed, DType::u8, {bytes.size()});
  Internals::allocation(memory)->checked = true;
  const std::span data(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  detail::upload(runtime, memory, detail::Source(data), detail::Sealing::yes);
  const detail::SparseLayout& layout = result->host.layout;
  result->indices =
      detail::dense_view(Internals::allocation(memory), layout.index_dtype(), {layout.length()});
  return result;
}

}  // namespace

Pattern Pattern::csr(const Device& device, const Shape& shape, Indices offsets, Indices columns) {
  return handle(seal("csr", Internals::runtime(device), [&] {
    return csr_pattern(shape, SealedPattern::source(offsets), SealedPattern::source(columns));
  }));
}

Pattern Pattern::csc(const Device& device, const Shape& shape, Indices offsets, Indices rows) {
  return handle(seal("csc", Internals::runtime(device), [&] {
    return csc_pattern(shape, SealedPattern::source(offsets), SealedPattern::source(rows));
  }));
}

Pattern Pattern::coo(const Device& device, const Shape& shape, Indices rows, Indices columns) {
  return handle(seal("coo", Internals::runtime(device), [&] {
    return coo_pattern(shape, SealedPattern::source(rows), SealedPattern::source(columns));
  }));
}

Pattern Pattern::bsr(const Device& device, const Shape& shape, const Shape& block, Indices offsets,
                     Indices columns) {
  return handle(seal("bsr", Internals::runtime(device), [&] {
    return bsr_pattern(shape, block, SealedPattern::source(offsets),
                       SealedPattern::source(columns));
  }));
}

Pattern Pattern::of_product(const Pattern& a, const Pattern& b) {
  const SealedPattern& left = contents("of_product", a);
  const SealedPattern& right = contents("of_product", b);
  Runtime& runtime = detail::runtime_of(left.indices);
  if (&runtime != &detail::runtime_of(right.indices)) {
    detail::refuse("of_product: b belongs to another Device than a");
  }
  return handle(
      seal("of_product", runtime, [&] { return product_pattern(left.host, right.host); }));
}

Future<Pattern> Pattern::of_nonzeros(const View& dense) {
  if (!dense.valid()) detail::refuse("of_nonzeros: the view refers to no memory");
  if (dense.rank() != 2) {
    detail::refuse("of_nonzeros: the view must be a matrix, but has the shape {}", dense.shape());
  }
  const auto runtime = detail::runtime_of(dense).shared_from_this();
  const View mask = runtime->allocate(Placement::device, DType::boolean, dense.shape());
  submit(*runtime, Cast{dense, mask});
  const auto sink = detail::make_sink<std::vector<bool>>(mask);
  detail::download(*runtime, mask, sink);
  return sink->future().then([runtime, shape = dense.shape()](const std::vector<bool>& nonzero) {
    return handle(
        seal("of_nonzeros", *runtime, [&] { return detail::mask_pattern(shape, nonzero); }));
  });
}

Shape Pattern::shape() const { return contents("shape", *this).host.layout.shape(); }

std::int64_t Pattern::size() const { return contents("size", *this).host.layout.values; }

bool Pattern::canonical() const { return contents("canonical", *this).host.layout.canonical; }

View Pattern::row_offsets() const {
  const SealedPattern& own = contents("row_offsets", *this);
  return own.indices.view({own.host.layout.rows + 1});
}

View Pattern::column_indices() const {
  const SealedPattern& own = contents("column_indices", *this);
  return own.indices.view({own.host.layout.entries}, {1}, own.host.layout.columns_start());
}

Pattern Pattern::transpose() const {
  const SealedPattern& own = contents("transpose", *this);
  if (auto original = own.original.lock()) return handle(std::move(original));
  const std::scoped_lock lock(own.transposing);
  if (!own.transpose) {
    const auto made = seal("transpose", detail::runtime_of(own.indices),
                           [&] { return transposed_pattern(own.host); });
    made->original = sealed_;
    own.transpose = made;
  }
  return handle(own.transpose);
}

// The identity times this, at the same places.
Matrix Matrix::to_canonical() const {
  const SealedPattern& own = contents("to_canonical", pattern);
  const detail::SparseLayout layout = own.host.layout.as_canonical();
  const auto places = std::make_shared<SealedPattern>();
  places->host = {layout, own.host.indices};
  places->indices = own.indices;

  Runtime& runtime = detail::runtime_of(own.indices);
  const View one = runtime.allocate(Placement::device, values.dtype(), {1});
  const Matrix identity{
      handle(seal("to_canonical", runtime, [&] { return detail::identity_pattern(layout.rows); })),
      one.broadcast({layout.rows})};
  Matrix result{handle(places),
                runtime.allocate(Placement::device, values.dtype(), {layout.values})};
  submit(runtime, Fill{one, 1}, Spgemm{identity, *this, result});
  return result;
}

}  // namespace outlive::sparse
