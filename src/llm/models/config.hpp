#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace outlive::detail::llm {

// A JSON object of settings, such as config.json. A setting that is null counts as absent. Each
// error names the file and the setting.
class Config {
 public:
  explicit Config(const std::filesystem::path& path);

  bool has(const std::string& name) const { return find(name) != nullptr; }
  bool is_null(const std::string& name) const;

  // A whole number from 1 to 2^24, and a positive number. Without `otherwise` they must be there.
  std::int64_t size(const std::string& name, std::optional<std::int64_t> otherwise = {}) const;
  double number(const std::string& name, std::optional<double> otherwise = {}) const;

  bool flag(const std::string& name, bool otherwise) const;
  std::string word(const std::string& name, std::optional<std::string> otherwise = {}) const;

  // These take a list, or a single element in its place.
  std::vector<std::string> words(const std::string& name) const;
  std::vector<std::int64_t> integers(const std::string& name) const;

  // The object that a setting holds.
  std::optional<Config> part(const std::string& name) const;

  // Throws `unsupported`, with the setting's value and what we have instead.
  [[noreturn]] void lack(const std::string& name, std::string_view instead) const;

  // Throws `invalid_data`.
  [[noreturn]] void reject(const std::string& name, std::string_view wanted) const;

 private:
  const nlohmann::json* find(const std::string& name) const;
  std::string describe(const std::string& name) const;

  std::string path_;
  std::string prefix_;  // The names of the objects around this one.
  std::shared_ptr<const nlohmann::json> settings_;
};

}  // namespace outlive::detail::llm
