#pragma once

#include <cstring>

#include "core/type.hpp"
#include "llm/steps/stage.hpp"

namespace outlive::detail::llm {

// Several small arrays in one buffer of the device, so that one transfer moves them all.
class Packet {
 public:
  using Fields = std::vector<std::pair<std::string, Type>>;

  Packet() = default;

  // Adds each field to `arrays`.
  Packet(const Device& device, const Fields& fields, Arrays& arrays);

  const View& memory() const { return memory_; }

  // Puts `elements` at the start of a field, for the next upload.
  template <class T>
  void write(const std::string& name, const std::vector<T>& elements) {
    write_bytes(name, std::as_bytes(std::span(elements)));
  }

  // It sends everything up to the end of what has been written since the last one.
  void upload(Job& job);

  // Element `index` of a field, from a download of `memory()`.
  template <class T>
  T read(std::span<const unsigned char> downloaded, const std::string& name,
         std::int64_t index) const {
    T element{};
    std::memcpy(&element, &downloaded[offsets_.at(name) + index * sizeof(T)], sizeof(T));
    return element;
  }

 private:
  void write_bytes(const std::string& name, std::span<const std::byte> bytes);

  std::map<std::string, std::size_t> offsets_;
  View memory_;
  std::vector<unsigned char> written_;
};

}  // namespace outlive::detail::llm
