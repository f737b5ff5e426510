#include "io/shards.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "core/format.hpp"
#include "core/quoting.hpp"
#include "io/safetensors.hpp"

namespace outlive::detail {
namespace {

// From a tensor's name to its shard's.
using WeightMap = std::map<std::string, std::string>;

// A safetensors file starts with a length, whose high bytes are zeros. JSON has no zero byte.
bool is_json_object(const InputFile& file) {
  const std::string start = file.start(256);
  const std::size_t first = start.find_first_not_of("\xef\xbb\xbf \t\r\n");
  return start.size() >= sizeof(std::uint64_t) && start.find('\0') == std::string::npos &&
         first != std::string::npos && start[first] == '{';
}

// Only the name is judged. A hub's cache makes each file a link that leads out of the folder.
bool stays_inside_folder(const std::string& name) {
  const std::filesystem::path path(name);
  return !name.empty() && path.is_relative() && std::ranges::find(path, "..") == path.end() &&
         std::ranges::none_of(name, [](unsigned char letter) { return letter < ' '; });
}

WeightMap weight_map_of(const InputFile& index) {
  if (index.size() > max_json_bytes) index.reject("it is JSON of over 100 MB, and so no index");
  nlohmann::json all;
  try {
    all = nlohmann::json::parse(index.start(index.size()));
  } catch (const nlohmann::json::exception& error) {
    index.reject("it starts as an index of shards does, but is not valid JSON: " +
                 quoted_in_hex(std::string_view(error.what()).substr(0, 200)));
  }
  const auto listed = all.find("weight_map");
  if (listed == all.end() || !listed->is_object() || listed->empty()) {
    index.reject(
        "it is not a safetensors file but JSON, and has no \"weight_map\" of tensors as an index "
        "of shards has; pass model.safetensors or model.safetensors.index.json");
  }
  WeightMap map;
  for (const auto& [tensor, shard] : listed->items()) {
    if (!shard.is_string())
      index.reject(text("the shard of the tensor {} is not a file's name", quoted_in_hex(tensor)));
    const auto& name = shard.get_ref<const std::string&>();
    if (!stays_inside_folder(name)) {
      index.reject(text("the shard {} of the tensor {} must be a file within the index's folder",
                        quoted_in_hex(name), quoted_in_hex(tensor)));
    }
    map[tensor] = std::filesystem::path(name).lexically_normal();
  }
  return map;
}

std::shared_ptr<const InputFile> open_shard(const InputFile& index, const std::string& name) try {
  return std::make_shared<const InputFile>(index.path().parent_path() / name);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::unavailable) throw;
  index.reject(text("it needs the shard {} beside it: {}", quoted_in_hex(name), error.what()));
}

// A tensor that the index leaves out comes too, as it does in the transformers library.
void add_tensors(const InputFile& index, const WeightMap& map, const std::string& shard,
                 StoredTensors tensors, StoredTensors& all) {
  for (auto& [name, tensor] : tensors) {
    if (const auto home = map.find(name); home != map.end() && home->second != shard) continue;
    if (!all.try_emplace(name, std::move(tensor)).second) {
      index.reject(text("the tensor {} is in {} and in another shard, and it does not say which",
                        quoted_in_hex(name), quoted_in_hex(shard)));
    }
  }
}

}  // namespace

Listing list_file_or_shards(const std::filesystem::path& path, ListFile list, Loading loading) {
  const auto opened = std::make_shared<const InputFile>(path);
  const InputFile& file = *opened;
  if (loading == Loading::at_once) require_memory_for(path, file.size());
  if (!is_json_object(file)) return list(opened);

  const WeightMap map = weight_map_of(file);
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : map) shards.insert(shard);
  std::uint64_t bytes = 0;
  for (const std::string& shard : shards) bytes += open_shard(file, shard)->size();
  if (loading == Loading::at_once) require_memory_for(path, bytes);

  Listing all;
  for (const std::string& shard : shards) {
    Listing part = list(open_shard(file, shard));
    add_tensors(file, map, shard, std::move(part.tensors), all.tensors);
    // Each shard has checksums of its own. Writing fills them in again.
    if (part.metadata.contains(Safetensors::checksums_key))
      part.metadata[Safetensors::checksums_key].clear();
    if (shard == *shards.begin()) all.metadata = part.metadata;
    std::erase_if(all.metadata, [&](const auto& entry) {
      const auto same = part.metadata.find(entry.first);
      return same == part.metadata.end() || same->second != entry.second;
    });
  }
  for (const auto& [tensor, shard] : map) {
    if (!all.tensors.contains(tensor)) {
      file.reject(text("it lists the tensor {} in the shard {}, which does not hold it",
                       quoted_in_hex(tensor), quoted_in_hex(shard)));
    }
  }
  return all;
}

}  // namespace outlive::detail
