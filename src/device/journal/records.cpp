#include "device/journal/records.hpp"

#include <nlohmann/json.hpp>

#include <bit>

#include "core/format.hpp"

namespace outlive::detail::journal {
namespace {

using Json = nlohmann::json;

constexpr std::size_t max_start_bytes = 4096;

// All that each version's opening is known to hold.
struct Version {
  std::int64_t number = 0;
};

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
  if constexpr (std::is_same_v<T, Version>) {
    return std::tie(x.number);
  } else if constexpr (std::is_same_v<T, Opening>) {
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

// Steps over one item of the CBOR that `pack` can write. nlohmann reads more: it recurses without
// a limit, and casts any float to an integer.
void skip_plain_item(std::span<const std::uint8_t>& rest, int depth) {
  enum Major : std::uint8_t { bytes = 2, string = 3, array = 4, map = 5, tag = 6, simple = 7 };
  constexpr int max_depth = 4;  // An extent, in a shape, in an operand, in a list, in a record.
  const auto take = [&](std::uint64_t size) {
    if (size > rest.size()) raise(ErrorKind::invalid_data, "it is cut short");
    return std::exchange(rest, rest.subspan(size)).first(size);
  };
  const std::uint8_t head = take(1)[0];
  const int major = head >> 5;
  std::uint64_t count = head & 31;
  const bool boolean = head == 0xf4 || head == 0xf5;
  if (depth > max_depth || count > 27 || major == tag || (major == simple && !boolean))
    raise(ErrorKind::invalid_data, "it holds CBOR that no journal has");
  if (count >= 24) {
    const auto digits = take(std::uint64_t{1} << (std::exchange(count, 0) - 24));
    for (const std::uint8_t digit : digits) count = count << 8 | digit;
  }
  if (major == bytes || major == string) take(count);
  for (; (major == array || major == map) && count > 0; --count) {
    if (major == map) skip_plain_item(rest, depth + 1);
    skip_plain_item(rest, depth + 1);
  }
}

Json checked_content(const JournalRecord& stored) {
  const std::span body(stored.body);
  const std::size_t size = body.size() - std::min<std::size_t>(body.size(), 8);
  if (!std::ranges::equal(body.subspan(size),
                          std::bit_cast<std::array<std::byte, 8>>(checksum_of(body.first(size))))) {
    raise(ErrorKind::invalid_data, "its checksum is wrong");
  }
  const auto* first = reinterpret_cast<const std::uint8_t*>(body.data());
  std::span rest(first, size);
  skip_plain_item(rest, 0);
  return Json::from_cbor(first, first + size);
}

}  // namespace

JournalRecord with_checksum(std::string_view kind, const Bytes& cbor) {
  const auto bytes = std::as_bytes(std::span(cbor));
  const auto sum = std::bit_cast<std::array<std::byte, 8>>(checksum_of(bytes));
  JournalRecord record{std::string(kind), {bytes.begin(), bytes.end()}};
  record.body.insert(record.body.end(), sum.begin(), sum.end());
  return record;
}

template <class Record>
JournalRecord encode(const Record& record) {
  return with_checksum(Record::kind, Json::to_cbor(pack(record)));
}

template <class Record>
Record decode(const JournalRecord& stored) try {
  Record record;
  unpack(checked_content(stored), record);
  return record;
} catch (const Json::exception& error) {
  raise(ErrorKind::invalid_data, "{}", error.what());
}

Opening decode_opening(const JournalRecord& stored) {
  if (stored.kind != Opening::kind) raise(ErrorKind::invalid_data, "it is not an opening");
  require_readable("it", decode<Version>(stored).number);
  return decode<Opening>(stored);
}

void require_readable(std::string_view title, std::int64_t found) {
  if (found >= 1 && found <= version) return;
  raise(ErrorKind::invalid_data, "{} has version {}, and this release reads 1 to {}", title, found,
        version);
}

Bytes copy_of(std::span<const std::byte> bytes) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
  return {first, first + bytes.size()};
}

std::vector<View> downloads_of(const Program& program) {
  std::vector<View> downloads;
  for (const Operand& operand : program.operands()) {
    if (operand.opcode == Opcode::download && writes(operand.access))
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
