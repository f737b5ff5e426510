#include "llm/scheduling/page_pool.hpp"

#include <algorithm>
#include <utility>

namespace outlive::detail::llm {

PagePool::PagePool(std::int64_t pages, std::int64_t page_size)
    : page_size_(page_size), pages_(pages + 1) {
  for (PageNumber number = 1; number <= pages; ++number)
    pages_[number].place = idle_.insert(idle_.end(), number);
}

PagePool::Key PagePool::next_key(const PageTable& table, Tokens tokens) const {
  const Tokens own = tokens.subspan(table.published * page_size_, page_size_);
  return {table.prefix, {own.begin(), own.end()}};
}

void PagePool::use(PageTable& table, PageNumber number) {
  Page& page = pages_[number];
  if (page.users++ == 0) idle_.erase(page.place);
  table.pages.push_back(number);
}

void PagePool::forget_prefix(Page& page) {
  if (std::exchange(page.prefix, 0) != 0) prefixes_.erase(page.entry);
  page.checksum.reset();
}

PageTable PagePool::private_table() {
  ++last_prefix_;
  return {.prefix = last_prefix_, .root = last_prefix_};
}

std::int64_t PagePool::share(PageTable& table, Tokens tokens) {
  for (; table.published < std::ssize(tokens) / page_size_; ++table.published) {
    const auto found = prefixes_.find(next_key(table, tokens));
    if (found == prefixes_.end()) break;
    use(table, found->second);
    table.prefix = pages_[found->second].prefix;
  }
  return table.published * page_size_;
}

bool PagePool::grow(PageTable& table, std::int64_t tokens) {
  if (pages_for(tokens) - std::ssize(table.pages) > available()) return false;
  while (std::ssize(table.pages) < pages_for(tokens)) {
    forget_prefix(pages_[idle_.front()]);
    use(table, idle_.front());
  }
  return true;
}

void PagePool::publish(PageTable& table, Tokens tokens) {
  for (; table.published < std::ssize(tokens) / page_size_; ++table.published) {
    const auto [entry, is_new] =
        prefixes_.emplace(next_key(table, tokens), table.pages[table.published]);
    Page& page = pages_[entry->second];
    if (is_new) {
      page.prefix = ++last_prefix_;
      page.entry = entry;
      unchecked_.push_back({entry->second, page.prefix});
    }
    table.prefix = page.prefix;
  }
}

// The last pages go first, since the start of a prefix is of use without its end.
void PagePool::release(PageTable& table) {
  std::ranges::reverse(table.pages);
  for (const PageNumber number : table.pages) {
    Page& page = pages_[number];
    if (--page.users == 0)
      page.place = idle_.insert(page.prefix == 0 ? idle_.begin() : idle_.end(), number);
  }
  table = {.prefix = table.root, .root = table.root};
}

std::vector<FullPage> PagePool::take_unchecked(std::int64_t least, std::int64_t most) {
  if (std::ssize(unchecked_) < least) return {};
  const auto end = unchecked_.begin() + std::min(most, std::ssize(unchecked_));
  std::vector<FullPage> taken(unchecked_.begin(), end);
  unchecked_.erase(unchecked_.begin(), end);
  return taken;
}

// A page may have been given to another sequence since it was taken.
void PagePool::note_checksums(std::span<const FullPage> pages,
                              std::span<const Checksum> checksums) {
  for (std::size_t i = 0; i < pages.size(); ++i) {
    Page& page = pages_[pages[i].number];
    if (page.prefix == pages[i].prefix) page.checksum = checksums[i];
  }
}

std::vector<PageNumber> PagePool::checked() const {
  std::vector<PageNumber> numbers;
  for (PageNumber number = 1; number <= size(); ++number) {
    if (pages_[number].checksum) numbers.push_back(number);
  }
  return numbers;
}

void PagePool::keep_intact(std::span<const Checksum> found) {
  auto next = found.begin();
  for (Page& page : pages_) {
    bool is_intact = false;
    if (page.checksum && next != found.end()) is_intact = page.checksum == *next++;
    if (page.prefix == 0 || is_intact) continue;
    forget_prefix(page);
    idle_.splice(idle_.begin(), idle_, page.place);
  }
  unchecked_.clear();
}

}  // namespace outlive::detail::llm
