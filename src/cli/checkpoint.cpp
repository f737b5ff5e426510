#include "cli/checkpoint.hpp"

#include <zlib.h>

#include <charconv>
#include <iomanip>
#include <sstream>

#include <outlive/files.hpp>

namespace outlive::cli {
namespace {

constexpr const char* version_key = "outlive_train";
constexpr std::uint64_t format_version = 2;  // Version 1 has no checksums.

}  // namespace

Checkpoint read_checkpoint(const std::string& path) {
  Safetensors file = read_safetensors(path);
  if (!file.metadata.contains(version_key)) {
    throw std::runtime_error(path + " is not a checkpoint of `outlive train`");
  }
  const auto require = [&](bool holds, const std::string& key) {
    if (!holds) throw std::runtime_error(path + " is damaged: its metadata has no valid " + key);
  };
  const auto number = [&](const std::string& key) {
    const std::string& digits = file.metadata[key];
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    require(error == std::errc() && end == digits.data() + digits.size(), key);
    return value;
  };
  const std::uint64_t version = number(version_key);
  if (version < 1 || version > format_version) {
    throw std::runtime_error(path + " has version " + std::to_string(version) +
                             ", and this release reads 1 to " + std::to_string(format_version));
  }
  require(version == 1 || file.metadata.contains(Safetensors::checksums_key),
          Safetensors::checksums_key);
  Checkpoint checkpoint{
      .architecture = find_architecture(file.metadata["model"]),
      .vocabulary = from_utf8(file.metadata["vocabulary"], "the vocabulary of " + path),
      .seed = number("seed"),
      .text_checksum = number("text_checksum"),
      .parameters = std::move(file.tensors)};
  require(checkpoint.architecture != nullptr, "model");
  const std::u32string& vocabulary = checkpoint.vocabulary;
  require(
      vocabulary.size() >= 2 && vocabulary.size() <= max_vocabulary && vocabulary.rfind(U'\n') == 0,
      "vocabulary");
  return checkpoint;
}

void write_checkpoint(const std::string& path, const Checkpoint& checkpoint) {
  write_safetensors(path, {checkpoint.parameters,
                           {{version_key, std::to_string(format_version)},
                            {Safetensors::checksums_key, ""},
                            {"model", std::string(checkpoint.architecture->name)},
                            {"vocabulary", to_utf8(checkpoint.vocabulary)},
                            {"seed", std::to_string(checkpoint.seed)},
                            {"text_checksum", std::to_string(checkpoint.text_checksum)}}});
}

Parameters parameters_for(const Network& network, const Checkpoint& checkpoint,
                          const std::string& path) {
  try {
    network.check(checkpoint.parameters);
  } catch (const Error& error) {
    throw std::runtime_error(path + " is damaged: " + error.what());
  }
  return network.parameters(checkpoint.parameters);
}

std::string digest_of(const Parameters& parameters) {
  uLong sum = 0;
  for (const auto& [name, tensor] : parameters) {
    sum =
        crc32_z(sum, reinterpret_cast<const Bytef*>(tensor.bytes().data()), tensor.bytes().size());
  }
  std::ostringstream digits;
  digits << std::hex << std::setfill('0') << std::setw(8) << sum;
  return digits.str();
}

}  // namespace outlive::cli
