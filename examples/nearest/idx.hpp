#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace nearest {

struct Images {
  std::int64_t count = 0;
  std::int64_t size = 0;  // Pixels in each.
  std::vector<std::uint8_t> pixels;
  std::vector<std::uint8_t> labels;
};

// Reads `set`-images-idx3-ubyte and `set`-labels-idx1-ubyte, gzipped or not.
Images read_images(const std::filesystem::path& directory, const std::string& set);

}  // namespace nearest
