#include "llm/models/weights.hpp"

#include <algorithm>

#include "core/format.hpp"
#include "core/quoting.hpp"
#include "io/safetensors.hpp"
#include "io/shards.hpp"
#include "plan/state.hpp"

namespace outlive::detail::llm {
namespace {

std::filesystem::path weights_in(const std::filesystem::path& folder) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (std::filesystem::exists(folder / name)) return folder / name;
  }
  raise(ErrorKind::unavailable,
        "{} has neither model.safetensors nor model.safetensors.index.json. Weights in another "
        "format, such as .bin or .gguf, must first be saved as safetensors",
        folder.string());
}

// Older files hold masks and frequencies that follow from the settings.
bool is_derived(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with("rotary_emb.inv_freq");
}

std::string without_prefix(const std::string& name) {
  for (const std::string_view prefix : {"model.", "transformer."}) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  return name;
}

Shape joined_shape(const std::vector<Weights::Part>& parts) {
  Shape shape = parts.front().shape;
  for (const Weights::Part& part : std::span(parts).subspan(1)) shape[0] += part.shape[0];
  return shape;
}

}  // namespace

Weights::Weights(const std::filesystem::path& folder) : path_(weights_in(folder)) {
  Listing listing = list_file_or_shards(path_, list_safetensors_file, Loading::one_by_one);
  for (auto& [name, tensor] : listing.tensors) {
    if (!is_derived(name) && !tensors_.try_emplace(without_prefix(name), std::move(tensor)).second)
      raise(ErrorKind::invalid_data, "{}: it holds {} under two names", path_, quoted_in_hex(name));
  }
  if (tensors_.empty()) raise(ErrorKind::invalid_data, "{}: it holds no weights", path_);
}

DType Weights::stored_dtype() const {
  return std::ranges::max_element(tensors_, {}, [](const auto& each) { return each.second.size; })
      ->second.dtype;
}

void Weights::drop_if_same(const std::string& copy, const std::string& original) {
  if (has(copy) && has(original) && tensors_.at(copy).read() == tensors_.at(original).read())
    tensors_.erase(copy);
}

Weights::Part Weights::ask_for(const std::vector<Part>& parts) {
  for (const auto& [name, shape] : parts) {
    if (!has(name)) raise(ErrorKind::invalid_data, R"({}: it has no tensor "{}")", path_, name);
    const StoredTensor& stored = tensors_.at(name);
    if (std::ranges::count(std::array{DType::bf16, DType::f16, DType::f32, DType::f64},
                           stored.dtype) == 0) {
      raise(ErrorKind::unsupported, R"({}: "{}" is of {}, and Outlive runs no quantized weights)",
            path_, name, stored.dtype);
    }
    if (stored.shape != shape) {
      raise(ErrorKind::invalid_data, R"({}: "{}" is {}, but config.json makes it {})", path_, name,
            stored.shape, shape);
    }
    used_.insert(name);
  }
  arrays_[parts.front().name] = parts;
  return {parts.front().name, joined_shape(parts)};
}

void Weights::require_all_used() const {
  for (const auto& [name, tensor] : tensors_) {
    if (used_.contains(name)) continue;
    raise(ErrorKind::invalid_data,
          "{}: the model that config.json describes has no use for {} of its tensors, such as {}",
          path_, tensors_.size() - used_.size(), quoted_in_hex(tensor.name));
  }
}

std::int64_t Weights::elements() const {
  std::int64_t count = 0;
  for (const auto& [name, tensor] : tensors_)
    count += static_cast<std::int64_t>(tensor.size / size_of(tensor.dtype));
  return count;
}

std::map<std::string, View> Weights::load(const Device& device, DType dtype,
                                          const Progress& progress) const {
  const std::int64_t total = elements() * element_size(dtype);
  std::int64_t loaded = 0;
  std::map<std::string, View> views;
  std::vector<unsigned char> joined;
  for (const auto& [name, parts] : arrays_) {
    if (progress) progress(loaded, total);
    joined.clear();
    for (const Part& part : parts) {
      const StoredTensor& stored = tensors_.at(part.name);
      const Tensor tensor = Tensor(stored.dtype, stored.shape, stored.read()).cast(dtype);
      const std::span bytes = bytes_of(tensor);
      joined.insert(joined.end(), bytes.begin(), bytes.end());
    }
    views[name] = array_in(device.upload(joined, sealed), 0, {dtype, joined_shape(parts)});
    loaded += std::ssize(joined);
  }
  if (progress) progress(loaded, total);
  return views;
}

}  // namespace outlive::detail::llm
