#include "llm/steps/packet.hpp"

#include "core/layout.hpp"
#include "device/internal_memory.hpp"
#include "plan/state.hpp"

namespace outlive::detail::llm {

Packet::Packet(const Device& device, const Fields& fields, Arrays& arrays) {
  constexpr std::int64_t alignment = 16;  // A plan would copy an array that has less.
  std::int64_t bytes = 0;
  for (const auto& [name, type] : fields) {
    offsets_[name] = bytes;
    bytes += round_up(checked_bytes(type.dtype, type.shape), alignment);
  }
  memory_ = internal_array(device, DType::u8, {bytes});
  for (const auto& [name, type] : fields)
    arrays[name] = array_in(memory_, static_cast<std::int64_t>(offsets_[name]), type);
}

void Packet::write_bytes(const std::string& name, std::span<const std::byte> bytes) {
  const std::size_t offset = offsets_.at(name);
  written_.resize(std::max(written_.size(), offset + bytes.size()));
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(written_.data() + offset));
}

void Packet::upload(Job& job) {
  job.upload(memory_.slice(0, 0, written_.size()), written_);
  written_.clear();
}

}  // namespace outlive::detail::llm
