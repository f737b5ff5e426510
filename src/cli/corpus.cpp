#include "cli/corpus.hpp"

#include <iconv.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <span>
#include <stdexcept>
#include <system_error>

namespace outlive::cli {
namespace {

// Every tenth piece is held out, from the second on. A piece is a line, or this much of a long one.
constexpr std::size_t longest_piece = 256;

constexpr char32_t byte_order_mark = 0xfeff;
constexpr std::size_t code_points = 0x110000;

[[noreturn]] void throw_errno(const std::string& action) {
  throw std::system_error(errno, std::generic_category(), action);
}

// Converts up to the first thing that is wrong, and returns how many bytes of input are left.
template <class Text>
std::size_t convert(const char* from, std::span<const std::byte> input, const char* to,
                    Text& output) {
  iconv_t opened = iconv_open(to, from);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) throw_errno("iconv_open");
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  output.resize(input.size());  // Enough either way: no code point has more than four bytes.
  char* in = const_cast<char*>(reinterpret_cast<const char*>(input.data()));
  char* out = reinterpret_cast<char*>(output.data());
  std::size_t left = input.size();
  std::size_t room = output.size() * sizeof(output[0]);
  iconv(converter.get(), &in, &left, &out, &room);
  output.resize(output.size() - room / sizeof(output[0]));
  return left;
}

// In pieces, since a pipe has no size.
std::string read_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (!file) throw_errno("open " + path);
  std::string bytes;
  std::array<char, 65536> piece{};
  while (const std::size_t count = std::fread(piece.data(), 1, piece.size(), file.get())) {
    if (bytes.append(piece.data(), count).size() > max_text_bytes) {
      throw std::runtime_error(path + " is larger than the limit of " +
                               std::to_string(max_text_bytes >> 20) + " MiB");
    }
  }
  if (std::ferror(file.get()) != 0) throw_errno("read " + path);
  return bytes;
}

// Lines that are not blank, each with one line feed.
std::u32string cleaned(const std::u32string& text) {
  std::u32string clean;
  clean.reserve(text.size() + 1);
  const auto end_line = [&] {
    clean.erase(clean.find_last_not_of(U" \t") + 1);
    if (!clean.empty() && clean.back() != U'\n') clean += U'\n';
  };
  for (const char32_t letter : text) {
    if (letter == U'\n' || letter == U'\r') {
      end_line();
    } else if (letter != byte_order_mark) {
      clean += letter;
    }
  }
  end_line();
  return clean;
}

}  // namespace

std::u32string from_utf8(std::string_view bytes, const std::string& what) {
  std::u32string text;
  const std::size_t left = convert("UTF-8", std::as_bytes(std::span(bytes)), "UTF-32LE", text);
  // No text has a zero byte, but UTF-16 and binary files do, and may otherwise pass.
  const std::size_t bad = std::min(bytes.size() - left, bytes.find('\0'));
  if (bad == bytes.size()) return text;
  const auto line = std::ranges::count(bytes.substr(0, bad), '\n') + 1;
  throw std::runtime_error(what + " is not UTF-8 text: line " + std::to_string(line) + " has " +
                           (bytes[bad] == '\0' ? "a zero byte" : "an invalid byte") +
                           ", at offset " + std::to_string(bad));
}

std::string to_utf8(std::u32string_view text) {
  std::string bytes;
  convert("UTF-32LE", std::as_bytes(std::span(text)), "UTF-8", bytes);
  return bytes;
}

Corpus read_corpus(const std::string& path) {
  const std::u32string text = cleaned(from_utf8(read_file(path), path));
  if (text.empty()) throw std::runtime_error(path + " is empty, or has only blank lines");

  Corpus corpus{
      .vocabulary = U"\n",
      .training = {},
      .held_out = {},
      .checksum = static_cast<std::uint32_t>(
          crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size() * sizeof(char32_t)))};
  std::vector<bool> used(code_points);
  for (const char32_t letter : text) used[letter] = letter != U'\n';
  Tokens token_of(code_points);
  for (char32_t letter = 0; letter < code_points; ++letter) {
    if (!used[letter]) continue;
    token_of[letter] = static_cast<std::int32_t>(corpus.vocabulary.size());
    corpus.vocabulary += letter;
  }
  if (corpus.vocabulary.size() > max_vocabulary) {
    throw std::runtime_error(path + " has " + std::to_string(corpus.vocabulary.size()) +
                             " different characters, and the limit is " +
                             std::to_string(max_vocabulary));
  }

  std::size_t piece = 0;
  std::size_t length = 0;
  for (const char32_t letter : text) {
    (piece % 10 == 1 ? corpus.held_out : corpus.training).push_back(token_of[letter]);
    if (letter == U'\n' || ++length == longest_piece) {
      ++piece;
      length = 0;
    }
  }
  return corpus;
}

}  // namespace outlive::cli
