#include "idx.hpp"

#include <zlib.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

namespace examples {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t max_bytes = std::int64_t{1} << 30;

struct Array {
  std::vector<std::int64_t> shape;
  std::vector<std::uint8_t> bytes;
};

// Some unpackers take the name from inside the archive, where a dot stands before "idx".
fs::path find_file(const fs::path& stem, int rank) {
  const std::string ending = "idx" + std::to_string(rank) + "-ubyte";
  for (const std::string& suffix : {'-' + ending + ".gz", '-' + ending, '.' + ending}) {
    if (fs::path path = stem.string() + suffix; fs::is_regular_file(path)) return path;
  }
  throw std::runtime_error("there is no " + stem.string() + '-' + ending + ", with or without .gz");
}

Array read_idx(const fs::path& stem, int rank) {
  const fs::path path = find_file(stem, rank);
  const auto problem = [&](const std::string& what) {
    return std::runtime_error(path.string() + ' ' + what);
  };
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw problem("cannot be opened");
  // It may return fewer bytes than were asked for.
  const auto read = [&](std::int64_t size) {
    std::vector<std::uint8_t> bytes(static_cast<std::size_t>(size));
    const int got = gzread(file.get(), bytes.data(), static_cast<unsigned>(size));
    int code = Z_OK;
    gzerror(file.get(), &code);
    if (code != Z_OK) throw problem(code == Z_BUF_ERROR ? "is cut short" : "is damaged");
    bytes.resize(static_cast<std::size_t>(std::max(got, 0)));
    return bytes;
  };
  const auto read_word = [&] {
    const auto bytes = read(4);
    if (bytes.size() != 4) throw problem("is cut short");
    return std::int64_t{bytes[0]} << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
  };

  if (read_word() != 0x800 + rank) {
    throw problem("is not an IDX file of bytes with " + std::to_string(rank) + " axes");
  }
  Array array;
  std::int64_t size = 1;
  for (int axis = 0; axis < rank; ++axis) {
    size *= array.shape.emplace_back(read_word());
    if (size == 0) throw problem("is empty");
    if (size > max_bytes) throw problem("claims more than the limit of 1 GiB");
  }
  // One byte more, so that zlib reaches the checksum and a longer file shows.
  array.bytes = read(size + 1);
  if (std::ssize(array.bytes) != size) {
    throw problem(std::ssize(array.bytes) < size ? "is cut short"
                                                 : "is longer than its header says");
  }
  return array;
}

}  // namespace

Images read_images(const fs::path& directory, const std::string& set) {
  Array images = read_idx(directory / (set + "-images"), 3);
  Array labels = read_idx(directory / (set + "-labels"), 1);
  if (images.shape[0] != labels.shape[0]) {
    throw std::runtime_error("the " + set + " set has " + std::to_string(images.shape[0]) +
                             " images but " + std::to_string(labels.shape[0]) + " labels");
  }
  return {images.shape[0], images.shape[1], images.shape[2], std::move(images.bytes),
          std::move(labels.bytes)};
}

}  // namespace examples
