#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace gpt2 {

using Token = std::int32_t;

// As the published files spell it, with a printable character for each byte.
struct Vocabulary {
  std::unordered_map<std::string, Token> tokens{};
  std::vector<std::pair<std::string, std::string>> merges{};  // The first is made first.
  std::map<std::string, Token> added{};  // Plain text that is one token wherever it stands.
};

// GPT-2's byte-level byte-pair encoding.
class Tokenizer {
 public:
  explicit Tokenizer(const Vocabulary& vocabulary);

  // Throws unless `text` is UTF-8.
  std::vector<Token> encode(std::string_view text) const;

  // A token may end inside a character. One that the vocabulary lacks gives nothing.
  std::string decode(std::span<const Token> tokens) const;

 private:
  struct Merge {
    std::size_t rank;
    Token result;
  };

  void encode_word(std::string_view word, std::vector<Token>& tokens) const;

  std::array<Token, 256> of_byte_{};
  std::map<std::pair<Token, Token>, Merge> merges_;
  std::map<std::string, Token> added_;
  std::unordered_map<Token, std::string> texts_;
};

}  // namespace gpt2
