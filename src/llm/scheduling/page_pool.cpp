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
    Page& page = pages_[idle_.front()];
    if (std::exchange(page.prefix, 0) != 0) prefixes_.erase(page.entry);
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
  table = {};
}

void PagePool::forget_prefixes() {
  for (const auto& [key, number] : prefixes_) pages_[number].prefix = 0;
  prefixes_.clear();
}

}  // namespace outlive::detail::llm
