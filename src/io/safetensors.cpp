#include "io/safetensors.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

#include "core/layout.hpp"
#include "core/quoting.hpp"
#include "core/type.hpp"
#include "io/checksums.hpp"
#include "io/other_formats.hpp"
#include "io/shards.hpp"

namespace outlive {
namespace {

using detail::quoted_in_hex;
using detail::text;
using Json = nlohmann::json;

constexpr const char* metadata_key = "__metadata__";

// In the order of DType.
constexpr std::array<std::string_view, detail::dtype_count> codes{
    "F64", "F32", "F16", "BF16", "F8_E4M3", "F8_E5M2", "C64", "",
    "I8",  "U8",  "I32", "U32",  "I64",     "U64",     "BOOL"};

struct TensorEntry {
  std::string name;
  detail::Type type;
  std::uint64_t begin;
  std::uint64_t end;
};

std::uint64_t count_in(const Json& number) {
  if (!number.is_number_unsigned())
    throw std::runtime_error("a size or an offset is not a whole number from 0");
  return number.get<std::uint64_t>();
}

TensorEntry describe(const detail::InputFile& file, const std::string& name,
                     const Json& entry) try {
  const auto code = entry.at("dtype").get<std::string>();
  const auto* found = std::ranges::find(codes, code);
  if (code.empty() || found == codes.end())
    throw std::runtime_error("no dtype here stands for " + quoted_in_hex(code));
  const Json& offsets = entry.at("data_offsets");
  TensorEntry stored{name,
                     {static_cast<DType>(found - codes.begin()), {}},
                     count_in(offsets.at(0)),
                     count_in(offsets.at(1))};
  for (const Json& extent : entry.at("shape").get_ref<const Json::array_t&>())
    stored.type.shape.push_back(Index(count_in(extent)));
  const std::int64_t bytes = detail::checked_bytes(stored.type.dtype, stored.type.shape);
  if (stored.end < stored.begin || std::cmp_not_equal(stored.end - stored.begin, bytes)) {
    throw std::runtime_error(text("{} takes {} bytes, but it has those from {} to {}",
                                  stored.type.title(), bytes, stored.begin, stored.end));
  }
  return stored;
} catch (const std::exception& error) {
  file.reject(text("the tensor {}: {}", quoted_in_hex(name), error.what()));
}

// Returns the header, and where the data starts.
std::pair<Json, std::uint64_t> read_header(const detail::InputFile& file) {
  std::uint64_t length = 0;
  std::memcpy(&length, file.read(0, sizeof length, "the header").data(), sizeof length);
  // A length can look like another format's start, so only a file that fails is compared with
  // those.
  const auto fail = [&](const std::string& cause) {
    detail::reject_other_format(file, "a safetensors file");
    file.reject(cause);
  };
  if (length > detail::max_json_bytes) {
    fail(
        "it is not a safetensors file, which starts with the length of its header. To load shards, "
        "pass their index as plain JSON");
  }
  if (length > file.size() - sizeof length && !file.start(sizeof length + 1).ends_with('{'))
    fail("it is cut short, or is not a safetensors file");
  const std::vector<std::byte> bytes = file.read(sizeof length, length, "the header");
  Json header =
      Json::parse(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()),
                  nullptr, /*allow_exceptions=*/false);
  if (!header.is_object())
    fail("it is damaged, or is not a safetensors file: its header is no JSON object");
  return {std::move(header), sizeof length + length};
}

}  // namespace

std::string_view detail::safetensors_code(DType dtype) {
  return codes[static_cast<std::size_t>(dtype)];
}

detail::Listing detail::list_safetensors_file(const std::shared_ptr<const InputFile>& opened) {
  const InputFile& file = *opened;
  const auto [header, data] = read_header(file);
  Listing contents;
  std::vector<TensorEntry> all;
  for (const auto& [name, entry] : header.items()) {
    if (name != metadata_key) {
      all.push_back(describe(file, name, entry));
      continue;
    }
    for (const auto& [key, value] : entry.items()) {
      if (!value.is_string()) file.reject(text("the metadata {} is not text", quoted_in_hex(key)));
      contents.metadata.emplace(key, value.get<std::string>());
    }
  }
  std::ranges::sort(all, {},
                    [](const TensorEntry& stored) { return std::pair(stored.begin, stored.end); });
  std::uint64_t next = 0;
  for (const auto& [name, type, begin, end] : all) {
    const std::string title = "the tensor " + quoted_in_hex(name);
    if (begin != next)
      file.reject(text("{} starts at byte {} of the data, but the one before it ends at {}", title,
                       begin, next));
    file.require(data + begin, end - begin, title);
    contents.tensors.emplace(
        name, StoredTensor{opened, name, type.dtype, type.shape, data + begin, end - begin});
    next = end;
  }
  if (const std::uint64_t more = file.size() - data - next; more > 0) {
    file.reject(text("it is oversized: {} bytes follow {}", more,
                     all.empty() ? "the header" : "the tensor " + quoted_in_hex(all.back().name)));
  }
  attach_checksums(file, contents);
  return contents;
}

Safetensors read_safetensors(const std::filesystem::path& path) {
  return detail::list_file_or_shards(path, detail::list_safetensors_file, detail::Loading::at_once)
      .read_all();
}

void write_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  // The widest elements go first, so that each tensor is aligned for a reader that maps the file.
  std::vector<const Parameters::value_type*> ordered;
  for (const auto& named : contents.tensors) ordered.push_back(&named);
  std::ranges::sort(ordered, {}, [](const auto* named) {
    return std::pair(-static_cast<int>(size_of(named->second.dtype())),
                     std::string_view(named->first));
  });

  Json header = Json::object();
  if (!contents.metadata.empty()) header[metadata_key] = contents.metadata;
  std::vector<std::span<const std::byte>> pieces(2);
  std::uint64_t next = 0;
  for (const auto* named : ordered) {
    const auto& [name, tensor] = *named;
    const std::string_view code = detail::safetensors_code(tensor.dtype());
    if (code.empty() || name == metadata_key) {
      detail::refuse("write_safetensors: the format cannot hold {} of {}", quoted_in_hex(name),
                     tensor.dtype());
    }
    header[name] = {{"dtype", code},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {next, next + tensor.bytes().size()}}};
    next += pieces.emplace_back(tensor.bytes()).size();
  }
  std::string words;
  try {
    if (contents.metadata.contains(Safetensors::checksums_key))
      header[metadata_key][Safetensors::checksums_key] = detail::checksums_of(contents);
    words = header.dump();
  } catch (const Json::type_error&) {
    detail::refuse("write_safetensors: a name or the metadata is not UTF-8");
  }
  words.resize(detail::round_up(std::ssize(words), 8), ' ');
  const std::uint64_t length = words.size();
  if (length > detail::max_json_bytes)
    detail::refuse(
        "write_safetensors: the names and the metadata pass the format's limit of 100 MB");
  pieces[0] = std::as_bytes(std::span(&length, 1));
  pieces[1] = std::as_bytes(std::span(words));
  detail::replace_file(path, pieces);
}

}  // namespace outlive
