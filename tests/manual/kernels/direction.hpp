#pragma once

#include <cstdint>

enum class Direction : std::uint8_t { up, down };

inline constexpr int row_length = 256;
