#pragma once

// A text file as the tokens of a character model.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace outlive::cli {

inline constexpr std::size_t max_text_bytes = std::size_t{64} << 20;
inline constexpr std::size_t max_vocabulary = 16384;

// Indices into a vocabulary. Token 0 ends a line.
using Tokens = std::vector<std::int32_t>;

struct Corpus {
  std::u32string vocabulary;  // A line feed, and then the other code points in order.
  Tokens training;
  Tokens held_out;         // Empty if the text is one short line.
  std::uint32_t checksum;  // Of the clean text.
};

// Byte-order marks, the kind of line end, spaces before one and blank lines make no difference.
Corpus read_corpus(const std::string& path);

// Throws unless it is UTF-8, with a message that starts with `what`.
std::u32string from_utf8(std::string_view bytes, const std::string& what);
std::string to_utf8(std::u32string_view text);

}  // namespace outlive::cli
