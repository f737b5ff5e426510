#include "command/finding.hpp"

#include <algorithm>
#include <string>

namespace outlive::detail {

Finding Diagnosis::finding(std::int64_t member, std::int64_t status) const {
  Finding result{member, status, static_cast<unsigned char>(kind)};
  pattern.copy(result.pattern, sizeof result.pattern);
  return result;
}

Error Diagnosis::error(std::int64_t member, std::int64_t status) const {
  return decode(finding(member, status));
}

Error decode(Finding finding) {
  std::string message(finding.pattern, std::ranges::find(finding.pattern, '\0'));
  const auto fill_in = [&](std::string_view field, long long value) {
    if (const auto at = message.find(field); at != std::string::npos) {
      message.replace(at, field.size(), std::to_string(value));
    }
  };
  fill_in("{member}", finding.member);
  fill_in("{status}", finding.status);
  fill_in("{index}", std::max(finding.status, 1LL) - 1);
  const auto kind = static_cast<ErrorKind>(finding.kind);
  return {kind < ErrorKind::exception ? kind : ErrorKind::library_error, message,
          /*may_have_run=*/true};
}

}  // namespace outlive::detail
