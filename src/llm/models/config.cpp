#include "llm/models/config.hpp"

#include <nlohmann/json.hpp>

#include "core/format.hpp"
#include "core/quoting.hpp"
#include "os/whole_file.hpp"

namespace outlive::detail::llm {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t max_config_bytes = 16 << 20;
constexpr std::int64_t max_size = 1 << 24;

std::span<const Json> elements_of(const Json* value) {
  if (value == nullptr) return {};
  return value->is_array() ? std::span(value->get_ref<const Json::array_t&>())
                           : std::span(value, 1);
}

}  // namespace

Config::Config(const std::filesystem::path& path) : path_(path) {
  const InputFile file(path);
  if (file.size() > max_config_bytes) file.reject("it has over 16 MiB, and so holds no settings");
  try {
    settings_ = std::make_shared<const Json>(Json::parse(file.start(file.size())));
  } catch (const Json::exception& error) {
    file.reject("it is not valid JSON: " +
                quoted_in_hex(std::string_view(error.what()).substr(0, 200)));
  }
  if (!settings_->is_object()) file.reject("it is not a JSON object");
}

const Json* Config::find(const std::string& name) const {
  const auto found = settings_->find(name);
  return found == settings_->end() || found->is_null() ? nullptr : &*found;
}

bool Config::is_null(const std::string& name) const {
  return settings_->contains(name) && !has(name);
}

std::int64_t Config::size(const std::string& name, std::optional<std::int64_t> otherwise) const {
  const Json* const value = find(name);
  if (value == nullptr && otherwise) return *otherwise;
  if (value == nullptr || !value->is_number_unsigned() || *value == 0 ||
      value->get<std::uint64_t>() > max_size)
    reject(name, text("a whole number from 1 to {}", max_size));
  return *value;
}

double Config::number(const std::string& name, std::optional<double> otherwise) const {
  const Json* const value = find(name);
  if (value == nullptr && otherwise) return *otherwise;
  if (value == nullptr || !value->is_number() || value->get<double>() <= 0)
    reject(name, "a positive number");
  return *value;
}

bool Config::flag(const std::string& name, bool otherwise) const {
  const Json* const value = find(name);
  if (value != nullptr && !value->is_boolean()) reject(name, "true or false");
  return value == nullptr ? otherwise : value->get<bool>();
}

std::string Config::word(const std::string& name, std::optional<std::string> otherwise) const {
  const Json* const value = find(name);
  if (value == nullptr && otherwise) return *otherwise;
  if (value == nullptr || !value->is_string()) reject(name, "a string");
  return *value;
}

std::vector<std::string> Config::words(const std::string& name) const {
  std::vector<std::string> all;
  for (const Json& each : elements_of(find(name))) {
    if (!each.is_string()) reject(name, "a list of strings");
    all.push_back(each);
  }
  return all;
}

std::vector<std::int64_t> Config::integers(const std::string& name) const {
  std::vector<std::int64_t> all;
  for (const Json& each : elements_of(find(name))) {
    if (!each.is_number_integer()) reject(name, "a whole number, or a list of those");
    all.push_back(each);
  }
  return all;
}

std::optional<Config> Config::part(const std::string& name) const {
  const Json* const value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_object()) reject(name, "an object");
  Config inner = *this;
  inner.prefix_ += name + ".";
  inner.settings_ = {settings_, value};
  return inner;
}

// Only the first element of a list is shown, since printing a deep one would exhaust the stack.
std::string Config::describe(const std::string& name) const {
  const auto brief = [](const Json& value) {
    return value.is_structured() ? text("an {}", value.type_name())
                                 : value.dump(-1, ' ', /*ensure_ascii=*/true).substr(0, 100);
  };
  const Json* const value = find(name);
  const std::string shown =
      value == nullptr ? "missing"
      : !value->is_array() || value->empty()
          ? brief(*value)
          : text("[{}{}]", brief(value->front()), value->size() > 1 ? ", ..." : "");
  return text(R"({}: "{}{}" is {})", path_, prefix_, name, shown);
}

void Config::lack(const std::string& name, std::string_view instead) const {
  raise(ErrorKind::unsupported, "{}, which Outlive does not run. It runs {}", describe(name),
        instead);
}

void Config::reject(const std::string& name, std::string_view wanted) const {
  raise(ErrorKind::invalid_data, "{}, but must be {}", describe(name), wanted);
}

}  // namespace outlive::detail::llm
