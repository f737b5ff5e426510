#include <algorithm>
#include <charconv>
#include <cstring>

#include <outlive/files.hpp>

#include "autodiff/elements.hpp"
#include "core/quoting.hpp"
#include "io/other_formats.hpp"
#include "os/whole_file.hpp"

namespace outlive {
namespace {

using detail::text;

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::uint32_t max_npy_header_bytes = 1 << 20;

constexpr std::pair<DType, std::string_view> npy_codes[] = {
    {DType::f64, "f8"},         {DType::f32, "f4"}, {DType::f16, "f2"}, {DType::complex64, "c8"},
    {DType::complex128, "c16"}, {DType::i8, "i1"},  {DType::u8, "u1"},  {DType::i32, "i4"},
    {DType::u32, "u4"},         {DType::i64, "i8"}, {DType::u64, "u8"}, {DType::boolean, "b1"}};

void swap_bytes(std::vector<std::byte>& bytes, DType dtype) {
  const std::int64_t size = detail::element_size(detail::real_of(dtype));
  for (auto each = bytes.begin(); each != bytes.end(); each += size)
    std::reverse(each, each + size);
}

Shape reversed(const Shape& shape) {
  Shape result;
  for (std::size_t axis = shape.size(); axis-- > 0;) result.push_back(shape[axis]);
  return result;
}

Tensor with_axes_reversed(const Tensor& tensor) {
  return detail::take(
      tensor, {reversed(tensor.shape()), reversed(detail::row_major_strides(tensor.shape()))});
}

// A Python dictionary, as in {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class Header {
 public:
  Header(const detail::InputFile& file, const std::vector<std::byte>& bytes) : file_(file) {
    for (const std::byte byte : bytes) {
      const auto letter = static_cast<char>(byte);
      if (std::isspace(static_cast<unsigned char>(byte)) == 0)
        words_ += letter == '"' ? '\'' : letter;
    }
  }

  bool big_endian() const { return after("'descr':").starts_with("'>"); }
  bool column_major() const { return after("'fortran_order':").starts_with("True"); }

  DType dtype() const {
    const std::string_view rest = after("'descr':");
    for (const auto& [dtype, code] : npy_codes) {
      for (const char order : std::string_view("<>|=")) {
        if (rest.starts_with(text("'{}{}'", order, code))) return dtype;
      }
    }
    file_.reject("no dtype here stands for its " +
                 detail::quoted_in_hex(rest.substr(0, std::min<std::size_t>(rest.find(','), 40))));
  }

  Shape shape() const {
    Shape result;
    for (std::string_view rest = after("'shape':("); !rest.starts_with(')');) {
      std::int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest.begin(), rest.end(), extent);
      if (error != std::errc()) file_.reject("its shape is not a list of sizes");
      result.push_back(extent);
      rest = {end, rest.end()};
      rest.remove_prefix(
          std::min(rest.find_first_not_of("L,"), rest.size()));  // Python 2 wrote 3L.
    }
    return result;
  }

 private:
  std::string_view after(std::string_view key) const {
    const std::size_t at = words_.find(key);
    if (at == std::string::npos) file_.reject(text("its header lacks {}", key));
    return std::string_view(words_).substr(at + key.size());
  }

  const detail::InputFile& file_;
  std::string words_;
};

}  // namespace

Tensor read_npy(const std::filesystem::path& path) {
  const detail::InputFile file(path);
  detail::require_memory_for(path, file.size());
  const auto start = file.read(0, magic.size() + 2, "the start");
  if (std::memcmp(start.data(), magic.data(), magic.size()) != 0) {
    detail::reject_other_format(file, "a .npy file");
    file.reject("it is not a .npy file");
  }
  const auto version = static_cast<int>(start[magic.size()]);
  if (version < 1 || version > 3)
    file.reject(text("it is of version {} of the format, and not 1 to 3", version));
  std::uint32_t length = 0;
  const auto length_bytes = file.read(start.size(), version == 1 ? 2 : 4, "the header");
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > max_npy_header_bytes) file.reject("its header is over 1 MiB");
  const std::uint64_t data = start.size() + length_bytes.size() + length;
  const Header header(file, file.read(data - length, length, "the header"));

  try {
    const detail::Type type{header.dtype(), header.shape()};
    std::vector<std::byte> bytes =
        file.read(data, detail::checked_bytes(type.dtype, type.shape), type.title());
    if (const std::uint64_t more = file.size() - data - bytes.size(); more > 0) {
      file.reject(text("it has {} bytes past the end of {}", more, type.title()));
    }
    if (header.big_endian()) swap_bytes(bytes, type.dtype);
    if (!header.column_major()) return {type.dtype, type.shape, std::move(bytes)};
    return with_axes_reversed({type.dtype, reversed(type.shape), std::move(bytes)});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_argument) throw;
    file.reject(error.what());
  }
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor, const NpyLayout& layout) {
  const auto* code =
      std::ranges::find(npy_codes, tensor.dtype(), &std::pair<DType, std::string_view>::first);
  if (code == std::end(npy_codes)) {
    detail::raise(ErrorKind::unsupported,
                  "write_npy: the format has no {}; cast it, or write safetensors", tensor.dtype());
  }
  std::string extents;
  for (const std::int64_t extent : tensor.shape()) extents += text("{}, ", extent);
  const char order = size_of(tensor.dtype()) == 1 ? '|' : layout.big_endian ? '>' : '<';
  std::string words = text("{{'descr': '{}{}', 'fortran_order': {}, 'shape': ({}), }}", order,
                           code->second, layout.column_major ? "True" : "False", extents);
  constexpr std::int64_t start = magic.size() + 4;
  words.resize(detail::round_up(start + std::ssize(words) + 1, 64) - start, ' ');
  words.back() = '\n';
  const std::string header = text("{}\1{}{}{}{}", magic, '\0', static_cast<char>(words.size()),
                                  static_cast<char>(words.size() >> 8), words);

  const Tensor ordered = layout.column_major ? with_axes_reversed(tensor) : tensor;
  std::vector<std::byte> swapped;
  if (layout.big_endian) {
    swapped.assign(ordered.bytes().begin(), ordered.bytes().end());
    swap_bytes(swapped, tensor.dtype());
  }
  detail::replace_file(path, std::array{std::as_bytes(std::span(header)),
                                        layout.big_endian ? swapped : ordered.bytes()});
}

}  // namespace outlive
