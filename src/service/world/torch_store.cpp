#include "service/world/torch_store.hpp"

#include "core/format.hpp"

namespace outlive::detail {
namespace {

// As numbered before 2.2. Since then each is one higher.
constexpr int set_query = 0;
constexpr int compare_set_query = 1;

constexpr char validate_query = 0;
constexpr std::uint32_t validation_magic = 0x3C85F7CE;

constexpr std::uint64_t max_value_bytes = 4096;

template <class Number>
std::string native_bytes(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

}  // namespace

TorchStore::TorchStore(const std::string& address, Protocol protocol)
    : address_(address), protocol_(protocol), connection_(connect_to(address)) {
  if (protocol == Protocol::before_2_2) return;
  const std::string opening = validate_query + native_bytes(validation_magic);
  require(send_all(connection_, std::as_bytes(std::span(opening))));
}

void TorchStore::set(const std::string& key, const std::string& value) const {
  send(set_query, {key, value});
  get(key);  // Only an answer shows that the store has taken it.
}

// A plain read of a missing key is an error. To replace nothing by nothing gives the value too.
std::string TorchStore::get(const std::string& key) const {
  send(compare_set_query, {key, "", ""});
  const auto limit = after(std::chrono::seconds(30));
  std::uint64_t size = 0;
  require(receive_all(connection_, std::as_writable_bytes(std::span(&size, 1)), limit) &&
          size <= max_value_bytes);
  std::string value(size, '\0');
  require(receive_all(connection_, std::as_writable_bytes(std::span(value)), limit));
  return value;
}

void TorchStore::send(int query, std::initializer_list<std::string_view> fields) const {
  std::string message(1, static_cast<char>(protocol_ == Protocol::since_2_2 ? query + 1 : query));
  for (const std::string_view field : fields)
    message.append(native_bytes(std::uint64_t{field.size()})).append(field);
  require(send_all(connection_, std::as_bytes(std::span(message))));
}

void TorchStore::require(bool answered) const {
  if (!answered) raise(ErrorKind::unavailable, "{} does not answer as PyTorch's store", address_);
}

}  // namespace outlive::detail
