#include <outlive/files.hpp>

#include "core/format.hpp"
#include "core/quoting.hpp"
#include "io/safetensors.hpp"
#include "io/shards.hpp"

namespace outlive {
namespace {

constexpr const char* version_key = "outlive_checkpoint";
constexpr const char* version_without_checksums = "1";
constexpr const char* latest_version = "2";

detail::Listing list_checkpoint_file(const std::shared_ptr<const detail::InputFile>& file) {
  detail::Listing contents = detail::list_safetensors_file(file);
  const auto version = contents.metadata.find(version_key);
  // Another program's weights have no version, and are welcome.
  if (version == contents.metadata.end() || version->second == version_without_checksums)
    return contents;
  if (version->second != latest_version) {
    file->reject(detail::text("it is a checkpoint of version {}, and this release reads 1 to {}",
                              detail::quoted_in_hex(version->second), latest_version));
  }
  if (!contents.metadata.contains(Safetensors::checksums_key))
    file->reject("it is damaged: its metadata has lost the checksums");
  return contents;
}

}  // namespace

void save_checkpoint(const std::filesystem::path& path, const Parameters& parameters) {
  write_safetensors(
      path, {parameters, {{version_key, latest_version}, {Safetensors::checksums_key, ""}}});
}

detail::StoredTensors detail::list_checkpoint(const std::filesystem::path& path) {
  return list_file_or_shards(path, list_checkpoint_file, Loading::one_by_one).tensors;
}

Parameters load_checkpoint(const std::filesystem::path& path, const Network& network) {
  Parameters parameters =
      detail::list_file_or_shards(path, list_checkpoint_file, detail::Loading::at_once)
          .read_all()
          .tensors;
  try {
    network.check(parameters);
  } catch (const Error& error) {
    detail::raise(ErrorKind::invalid_data, "{}: {}", path.string(), error.what());
  }
  return parameters;
}

}  // namespace outlive
