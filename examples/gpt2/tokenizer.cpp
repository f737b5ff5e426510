#include "tokenizer.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>
#include <queue>
#include <stdexcept>

namespace gpt2 {
namespace {

// Cuts text into the words within which tokens merge. This is GPT-2's pattern, with \s spelled out
// as Unicode's White_Space, since PCRE2's own \s also takes U+180E.
class Words {
 public:
  Words() {
    const std::string space = R"(\t-\r\x{85}\p{Z})";
    const std::string pattern = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{L}\p{N})" +
                                space + "]+|[" + space + "]+(?![^" + space + "])|[" + space + "]+";
    int code = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(units(pattern), pattern.size(), PCRE2_UTF | PCRE2_ANCHORED, &code,
                              &offset, nullptr));
    if (!code_ || !match_) fail(code);
  }

  void require_utf8(std::string_view text) const {
    const int code = match(text, 0);
    if (code <= PCRE2_ERROR_UTF8_ERR1 && code >= PCRE2_ERROR_UTF8_ERR21) {
      throw std::runtime_error("the prompt is not UTF-8, from byte " +
                               std::to_string(pcre2_get_startchar(match_.get())));
    }
  }

  // Of text that is UTF-8 and not empty. Checking that here would take quadratic time.
  std::string_view first_of(std::string_view text) const {
    if (const int code = match(text, PCRE2_NO_UTF_CHECK); code < 0) fail(code);
    return text.substr(0, pcre2_get_ovector_pointer(match_.get())[1]);
  }

 private:
  static PCRE2_SPTR units(std::string_view text) {
    return reinterpret_cast<PCRE2_SPTR>(text.data());
  }

  [[noreturn]] static void fail(int code) {
    std::array<char, 256> message{};
    pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
    throw std::runtime_error(std::string("the prompt cannot be cut into words: ") + message.data());
  }

  int match(std::string_view text, std::uint32_t options) const {
    return pcre2_match(code_.get(), units(text), text.size(), 0, options, match_.get(), nullptr);
  }

  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match_{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
};

// The UTF-8 that stands for each byte. What is printable in Latin-1 stands for itself, and the rest
// take the characters from U+0100 on.
std::map<std::string, unsigned char, std::less<>> byte_spellings() {
  std::map<std::string, unsigned char, std::less<>> bytes;
  int spare = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    const int point = printable ? byte : spare++;
    const std::string spelling = point < 0x80
                                     ? std::string{static_cast<char>(point)}
                                     : std::string{static_cast<char>(0xc0 | point >> 6),
                                                   static_cast<char>(0x80 | (point & 0x3f))};
    bytes.emplace(spelling, static_cast<unsigned char>(byte));
  }
  return bytes;
}

}  // namespace

Tokenizer::Tokenizer(const Vocabulary& vocabulary) : added_(vocabulary.added) {
  const auto token_of = [&](const std::string& spelling) {
    const auto found = vocabulary.tokens.find(spelling);
    if (found == vocabulary.tokens.end())
      throw std::runtime_error("the vocabulary lacks the token \"" + spelling + '"');
    return found->second;
  };
  const auto bytes = byte_spellings();
  for (const auto& [spelling, byte] : bytes) of_byte_[byte] = token_of(spelling);
  for (const auto& [left, right] : vocabulary.merges) {
    merges_.insert({{token_of(left), token_of(right)}, {merges_.size(), token_of(left + right)}});
  }

  for (const auto& [text, token] : added_) {
    if (text.empty()) throw std::runtime_error("an added token is empty");
    texts_.emplace(token, text);
  }
  for (const auto& [spelling, token] : vocabulary.tokens) {
    const auto [text, is_new] = texts_.try_emplace(token);
    for (std::string_view rest = spelling; is_new && !rest.empty();) {
      const auto byte = bytes.find(rest.substr(0, (rest[0] & 0x80) != 0 ? 2 : 1));
      if (byte == bytes.end())
        throw std::runtime_error("the token \"" + spelling + "\" does not spell bytes");
      text->second += static_cast<char>(byte->second);
      rest.remove_prefix(byte->first.size());
    }
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens;
  if (text.empty()) return tokens;
  const Words words;
  words.require_utf8(text);
  const auto encode_plain = [&](std::string_view rest) {
    while (!rest.empty()) {
      const std::string_view word = words.first_of(rest);
      encode_word(word, tokens);
      rest.remove_prefix(word.size());
    }
  };

  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    // The map is sorted, so of those that start here the last is the longest.
    const decltype(added_)::value_type* longest = nullptr;
    for (const auto& added : added_) {
      if (text.substr(at).starts_with(added.first)) longest = &added;
    }
    if (longest == nullptr) {
      ++at;
      continue;
    }
    encode_plain(text.substr(done, at - done));
    tokens.push_back(longest->second);
    done = at += longest->first.size();
  }
  encode_plain(text.substr(done));
  return tokens;
}

// Makes the merge of the lowest rank, leftmost first, until none is left. A word may be as long as
// the prompt, hence a linked list and a heap.
void Tokenizer::encode_word(std::string_view word, std::vector<Token>& tokens) const {
  struct Symbol {
    Token token;
    std::size_t before;
    std::size_t after;
  };
  const std::size_t end = word.size();
  std::vector<Symbol> symbols;
  symbols.reserve(end);
  for (std::size_t at = 0; at < end; ++at)
    symbols.push_back({of_byte_[static_cast<unsigned char>(word[at])], at - 1, at + 1});

  const auto merge_at = [&](std::size_t at) -> const Merge* {
    if (at >= end || symbols[at].after == end) return nullptr;
    const auto found = merges_.find({symbols[at].token, symbols[symbols[at].after].token});
    return found == merges_.end() ? nullptr : &found->second;
  };
  using Offer = std::pair<std::size_t, std::size_t>;  // A rank, and a place.
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  const auto offer = [&](std::size_t at) {
    if (const Merge* merge = merge_at(at)) offers.emplace(merge->rank, at);
  };

  for (std::size_t at = 0; at < end; ++at) offer(at);
  while (!offers.empty()) {
    const auto [rank, at] = offers.top();
    offers.pop();
    const Merge* merge = merge_at(at);
    if (merge == nullptr || merge->rank != rank) continue;  // Another merge took one of the two.
    Symbol& symbol = symbols[at];
    symbol.token = merge->result;
    symbol.after = std::exchange(symbols[symbol.after].after, end);
    if (symbol.after != end) symbols[symbol.after].before = at;
    offer(symbol.before);
    offer(at);
  }
  for (std::size_t at = 0; at != end; at = symbols[at].after) tokens.push_back(symbols[at].token);
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) {
    if (const auto found = texts_.find(token); found != texts_.end()) text += found->second;
  }
  return text;
}

}  // namespace gpt2
