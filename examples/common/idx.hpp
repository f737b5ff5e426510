#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace examples {

struct Images {
  std::int64_t count = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::vector<std::uint8_t> pixels;
  std::vector<std::uint8_t> labels;

  std::int64_t size() const { return height * width; }
};

// Reads `set`-images-idx3-ubyte and `set`-labels-idx1-ubyte, gzipped or not.
Images read_images(const std::filesystem::path& directory, const std::string& set);

}  // namespace examples
