#include "io/checksums.hpp"

#include <nlohmann/json.hpp>
#include <zlib.h>

#include "core/format.hpp"
#include "core/quoting.hpp"
#include "io/safetensors.hpp"

namespace outlive::detail {
namespace {

using Checksums = std::map<std::string, std::uint64_t>;

std::uint64_t crc_of(std::span<const std::byte> bytes, std::uint64_t so_far = 0) {
  // zlib would start afresh at the null pointer of an empty tensor.
  if (bytes.empty()) return so_far;
  return ::crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::uint64_t crc_of_text(std::string_view words) {
  return crc_of(std::as_bytes(std::span(words)));
}

// It covers the dtype and the shape, under which the same bytes could be other numbers.
std::uint64_t crc_of_tensor(DType dtype, const Shape& shape, std::span<const std::byte> bytes) {
  std::string type(safetensors_code(dtype));
  for (const std::int64_t extent : shape) type += text(" {}", extent);
  return crc_of(bytes, crc_of_text(type));
}

[[noreturn]] void reject_as_damaged(const InputFile& file, std::string_view what,
                                    const std::string& name, std::string_view cause) {
  file.reject(
      text("it is damaged: the {} {} {}. Use another copy or, if it was changed on purpose, save "
           "it again without Outlive's metadata",
           what, quoted_in_hex(name), cause));
}

}  // namespace

std::string checksums_of(const Safetensors& contents) {
  Checksums tensors;
  Checksums metadata;
  for (const auto& [name, tensor] : contents.tensors)
    tensors[name] = crc_of_tensor(tensor.dtype(), tensor.shape(), tensor.bytes());
  for (const auto& [key, value] : contents.metadata) metadata[key] = crc_of_text(value);
  metadata.erase(Safetensors::checksums_key);
  return nlohmann::json{{"tensors", tensors}, {"metadata", metadata}}.dump();
}

void attach_checksums(const InputFile& file, Listing& contents) {
  const auto stored = contents.metadata.find(Safetensors::checksums_key);
  if (stored == contents.metadata.end()) return;
  const auto require = [&](bool holds, std::string_view what, const std::string& name,
                           std::string_view otherwise) {
    if (!holds) reject_as_damaged(file, what, name, otherwise);
  };
  Checksums tensors;
  Checksums metadata;
  try {
    const auto all = nlohmann::json::parse(stored->second);
    all.at("tensors").get_to(tensors);
    all.at("metadata").get_to(metadata);
  } catch (const nlohmann::json::exception&) {
    require(false, "metadata", stored->first, "is no list of checksums");
  }

  for (const auto& [name, checksum] : tensors) {
    const auto found = contents.tensors.find(name);
    require(found != contents.tensors.end(), "tensor", name, "is missing");
    found->second.checksum = checksum;
  }
  for (const auto& [name, tensor] : contents.tensors)
    require(tensors.contains(name), "tensor", name, "has no checksum");
  // Other tools may add metadata of their own.
  for (const auto& [key, checksum] : metadata) {
    const auto found = contents.metadata.find(key);
    require(found != contents.metadata.end(), "metadata", key, "is missing");
    require(crc_of_text(found->second) == checksum, "metadata", key, "does not match its checksum");
  }
}

void verify_checksum(const StoredTensor& stored, std::span<const std::byte> bytes) {
  if (stored.checksum && crc_of_tensor(stored.dtype, stored.shape, bytes) != *stored.checksum)
    reject_as_damaged(*stored.file, "tensor", stored.name, "does not match its checksum");
}

}  // namespace outlive::detail
