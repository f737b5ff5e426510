#include "device/journal/records.hpp"

#include <nlohmann/json.hpp>

#include <bit>

#include "core/format.hpp"

namespace outlive::detail::journal {
namespace {

using Json = nlohmann::json;

constexpr std::size_t max_start_bytes = 4096;

// Any change within one word changes it.
std::uint64_t checksum_of(std::span<const std::byte> bytes) {
  std::uint64_t sum = bytes.size();
  for (std::size_t at = 0; at < bytes.size(); at += sizeof sum) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min(sizeof word, bytes.size() - at));
    sum = std::rotl((sum ^ word) * 0x9e3779b97f4a7c15, 29);
  }
  return sum;
}

// The order in which each struct is stored.
template <class Self>
auto fields(Self& x) {
  using T = std::remove_const_t<Self>;
  if constexpr (std::is_same_v<T, Opening>) {
    return std::tie(x.version, x.device, x.model, x.managed_limit);
  } else if constexpr (std::is_same_v<T, Kernel>) {
    return std::tie(x.id, x.source.code, x.source.name, x.source.options, x.source.headers,
                    x.source.format);
  } else if constexpr (std::is_same_v<T, Memory>) {
    return std::tie(x.id, x.placement, x.size);
  } else if constexpr (std::is_same_v<T, StoredOperand>) {
    return std::tie(x.memory, x.offset, x.dtype, x.shape, x.strides, x.name, x.position, x.command,
                    x.access, x.certain, x.own);
  } else if constexpr (std::is_same_v<T, Commands>) {
    return std::tie(x.id, x.bytes, x.operands, x.filling, x.obstacle);
  } else if constexpr (std::is_same_v<T, Data>) {
    return std::tie(x.bytes);
  } else if constexpr (std::is_same_v<T, Submitted>) {
    return std::tie(x.number, x.commands, x.title, x.run_limit, x.swapped);
  } else if constexpr (std::is_same_v<T, Downloaded>) {
    return std::tie(x.checksum, x.start);
  } else if constexpr (std::is_same_v<T, Ended>) {
    return std::tie(x.number, x.sent, x.failed, x.error, x.message, x.downloads);
  } else {
    return std::tie(x.memories);
  }
}

template <class T>
concept ListOfStructs =
    std::is_same_v<T, std::vector<StoredOperand>> || std::is_same_v<T, std::vector<Downloaded>>;

template <class Struct>
Json pack(const Struct& record) {
  Json all = Json::array();
  const auto add = [&]<class T>(const T& field) {
    if constexpr (std::is_same_v<T, Bytes>) {
      all.push_back(Json::binary(field));
    } else if constexpr (ListOfStructs<T>) {
      Json& list = all.emplace_back(Json::array());
      for (const auto& each : field) list.push_back(pack(each));
    } else {
      all.push_back(Json(field));
    }
  };
  std::apply([&](const auto&... field) { (add(field), ...); }, fields(record));
  return all;
}

template <class Struct>
void unpack(const Json& all, Struct& record) {
  std::size_t next = 0;
  const auto take = [&]<class T>(T& field) {
    const Json& stored = all.at(next++);
    if constexpr (std::is_same_v<T, Bytes>) {
      field = stored.get_binary();
    } else if constexpr (ListOfStructs<T>) {
      for (const Json& each : stored) unpack(each, field.emplace_back());
    } else {
      stored.get_to(field);
    }
  };
  std::apply([&](auto&... field) { (take(field), ...); }, fields(record));
}

JournalRecord with_checksum(std::string_view kind, const Json& content) {
  const Bytes cbor = Json::to_cbor(content);
  const auto bytes = std::as_bytes(std::span(cbor));
  const auto sum = std::bit_cast<std::array<std::byte, 8>>(checksum_of(bytes));
  JournalRecord record{std::string(kind), {bytes.begin(), bytes.end()}};
  record.body.insert(record.body.end(), sum.begin(), sum.end());
  return record;
}

Json checked_content(const JournalRecord& stored) {
  const std::span body(stored.body);
  const std::size_t size = body.size() - std::min<std::size_t>(body.size(), 8);
  if (!std::ranges::equal(body.subspan(size),
                          std::bit_cast<std::array<std::byte, 8>>(checksum_of(body.first(size))))) {
    raise(ErrorKind::invalid_data, "its checksum is wrong");
  }
  const auto* first = reinterpret_cast<const std::uint8_t*>(body.data());
  return Json::from_cbor(first, first + size);
}

}  // namespace

template <class Record>
JournalRecord encode(const Record& record) {
  return with_checksum(Record::kind, pack(record));
}

template <class Record>
Record decode(const JournalRecord& stored) try {
  Record record;
  unpack(checked_content(stored), record);
  return record;
} catch (const Json::exception& error) {
  raise(ErrorKind::invalid_data, "{}", error.what());
}

Bytes copy_of(std::span<const std::byte> bytes) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
  return {first, first + bytes.size()};
}

std::vector<View> downloads_of(const Program& program) {
  std::vector<View> downloads;
  for (const Operand& operand : program.operands()) {
    if (operand.formula == Formula::download && writes(operand.access))
      downloads.push_back(operand.view);
  }
  return downloads;
}

Downloaded summary_of(std::span<const std::byte> download) {
  return {checksum_of(download),
          copy_of(download.first(std::min(download.size(), max_start_bytes)))};
}

#define OUTLIVE_RECORD(Record)                  \
  template JournalRecord encode(const Record&); \
  template Record decode<Record>(const JournalRecord&);
OUTLIVE_RECORD(Opening)
OUTLIVE_RECORD(Kernel)
OUTLIVE_RECORD(Memory)
OUTLIVE_RECORD(Commands)
OUTLIVE_RECORD(Data)
OUTLIVE_RECORD(Submitted)
OUTLIVE_RECORD(Ended)
OUTLIVE_RECORD(Forget)

}  // namespace outlive::detail::journal
