#pragma once

#include <cstddef>
#include <cstdint>

#include "os/file.hpp"

namespace outlive::detail {

enum class Protection : std::uint8_t { read, read_write };

// Owns a range of virtual addresses. What is not mapped into it faults.
class AddressSpace {
 public:
  // Takes `preferred` as its base if that is free.
  explicit AddressSpace(std::int64_t size, std::uint64_t preferred = 0);
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;
  ~AddressSpace();

  std::byte* base() const { return base_; }

  // These throw if the system refuses.
  void map(std::int64_t offset, std::int64_t size, const File& file, std::int64_t file_offset,
           Protection protection) const;
  void protect(std::int64_t offset, std::int64_t size, Protection protection) const;
  void unmap(std::int64_t offset, std::int64_t size) const;

  // Frees the pages of a mapped range, whoever else maps them.
  void discard(std::int64_t offset, std::int64_t size) const;

  // A forked child gets nothing of what is mapped so far.
  void hide_from_forks() const;

  // Takes the page faults of a mapped range now, off the hot path.
  void touch(std::int64_t offset, std::int64_t size) const;

 private:
  std::byte* base_;
  std::size_t size_;
};

}  // namespace outlive::detail
