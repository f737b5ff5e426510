#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include <outlive/llm.hpp>

namespace outlive::detail::llm {

using PageNumber = std::int32_t;
using Checksum = std::uint64_t;

// The pages that hold one sequence, in order.
struct PageTable {
  std::vector<PageNumber> pages{};
  std::int64_t published = 0;  // So many of the first are full, and have been offered for sharing.
  std::uint64_t prefix = 0;    // Names the tokens of those.
  std::uint64_t root = 0;      // The `prefix` of no tokens. Only tables with one root share pages.
};

// A full page, while it holds this prefix.
struct FullPage {
  PageNumber number;
  std::uint64_t prefix;
};

// Which pages of the cache are free, and which prefix each full one holds. A page that nobody uses
// keeps its prefix until it is the least recently used and another is needed. Page 0 is for
// padding, and is never given out.
class PagePool {
 public:
  using Tokens = std::span<const outlive::llm::Token>;

  PagePool(std::int64_t pages, std::int64_t page_size);

  std::int64_t size() const { return std::ssize(pages_) - 1; }
  std::int64_t available() const { return std::ssize(idle_); }
  std::int64_t pages_for(std::int64_t tokens) const { return (tokens - 1) / page_size_ + 1; }

  // An empty table that finds no pages but those that it has published itself.
  PageTable private_table();

  // Starts an empty table with the whole pages that hold the start of `tokens`, and returns the
  // number of tokens in those.
  std::int64_t share(PageTable& table, Tokens tokens);

  // Makes room for so many tokens in all. If there are too few pages it takes none, and says so.
  [[nodiscard]] bool grow(PageTable& table, std::int64_t tokens);

  // Offers the full pages for sharing. The table holds `tokens`, or will before any later step.
  void publish(PageTable& table, Tokens tokens);

  void release(PageTable& table);

  // Takes published pages that have no checksum yet: none while they are fewer than `least`.
  std::vector<FullPage> take_unchecked(std::int64_t least, std::int64_t most);
  void note_checksums(std::span<const FullPage> pages, std::span<const Checksum> checksums);

  // The published pages that have a checksum, in rising order.
  std::vector<PageNumber> checked() const;

  // For when the cache may be damaged, and no page is in use. `found` has the present checksums of
  // `checked()`, or is empty. Only the pages that still have theirs keep their prefixes.
  void keep_intact(std::span<const Checksum> found);

 private:
  // The prefix before a page, and the page's own tokens. No hash stands in for these, so a page is
  // never mistaken for another.
  using Key = std::pair<std::uint64_t, std::vector<outlive::llm::Token>>;
  using Prefixes = std::map<Key, PageNumber>;

  struct Page {
    std::int64_t users = 0;
    std::uint64_t prefix = 0;  // Up to its last token, or 0 if it is not among the `prefixes_`.
    Prefixes::iterator entry{};
    std::optional<Checksum> checksum{};
    std::list<PageNumber>::iterator place{};  // Among the idle ones.
  };

  Key next_key(const PageTable& table, Tokens tokens) const;
  void use(PageTable& table, PageNumber number);
  void forget_prefix(Page& page);

  std::int64_t page_size_;
  std::vector<Page> pages_;
  std::list<PageNumber> idle_;  // The next to be given out is the first.
  Prefixes prefixes_;
  std::deque<FullPage> unchecked_;
  std::uint64_t last_prefix_ = 0;
};

}  // namespace outlive::detail::llm
