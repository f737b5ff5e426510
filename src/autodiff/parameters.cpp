// A network's parameters and states: their initial contents, and matching them with given ones.

#include <set>

#include "autodiff/ops/all.hpp"
#include "autodiff/schedule.hpp"
#include "core/quoting.hpp"

namespace outlive {
namespace detail {
namespace {

using Variables = std::vector<const ops::Given*>;

constexpr std::size_t max_names_listed = 12;

Variables variables_of(const Recording& recording) {
  Variables found;
  for (const auto& [name, index] : recording.names) {
    if (const Node& node = recording.nodes[index]; !is_input(node)) found.push_back(given_in(node));
  }
  return found;
}

std::string list_of_names(const std::vector<std::string>& names) {
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), max_names_listed); ++i)
    list += (i > 0 ? ", " : "") + names[i];
  if (names.size() > max_names_listed)
    list += text(" and {} more", names.size() - max_names_listed);
  return list;
}

// Refuses `given` unless it has all of `wanted`. A missing name is often an unused one that is
// spelled otherwise, so the error has both.
void require_given(const Recording& recording, const Variables& wanted, const Parameters& given,
                   std::string_view advice = "") {
  Variables missing = wanted;
  std::erase_if(missing, [&](const ops::Given* each) { return given.contains(each->title); });
  if (missing.empty()) {
    for (const ops::Given* each : wanted) stored(given, *each);
    return;
  }
  std::vector<std::string> names;
  for (const ops::Given* each : missing) names.push_back(each->title);
  std::string message = missing.size() == 1
                            ? text(R"(the {} "{}" is missing)", missing[0]->role_name(), names[0])
                            : "the parameters lack " + list_of_names(names);
  std::vector<std::string> unused;
  for (const auto& [name, tensor] : given) {
    const auto found = recording.names.find(name);
    if (found == recording.names.end() || is_input(recording.nodes[found->second]))
      unused.push_back(quoted_in_hex(name));
  }
  if (!unused.empty()) message += ", while nothing uses the given " + list_of_names(unused);
  refuse("{}{}", message, advice);
}

// The names of the parameters and states that belong to any of `parts`.
std::set<std::string> names_within(const Recording& recording,
                                   const std::vector<std::string>& parts) {
  std::set<std::string> names;
  for (const std::string& part : parts) {
    bool known = false;
    for (auto each = recording.names.lower_bound(part);
         each != recording.names.end() && each->first.starts_with(part); ++each) {
      const auto& [name, index] = *each;
      if (is_input(recording.nodes[index]) || (name != part && name[part.size()] != '.')) continue;
      names.insert(name);
      known = true;
    }
    if (!known) refuse("`fresh` names {}, which is no part of the network", quoted_in_hex(part));
  }
  return names;
}

}  // namespace
}  // namespace detail

Parameters Network::parameters() const {
  Parameters initial;
  for (const detail::ops::Given* each : detail::variables_of(*recording_))
    initial.emplace(each->title, each->initial());
  check(initial);
  return initial;
}

Parameters Network::parameters(const Parameters& given,
                               const std::vector<std::string>& fresh) const {
  const std::set<std::string> anew = detail::names_within(*recording_, fresh);
  const detail::Variables all = detail::variables_of(*recording_);
  detail::Variables wanted = all;
  std::erase_if(wanted, [&](const detail::ops::Given* each) { return anew.contains(each->title); });
  detail::require_given(*recording_, wanted, given,
                        "; to start a part from its initial contents, name it in `fresh`");
  Parameters result;
  for (const detail::ops::Given* each : all)
    result.emplace(each->title,
                   anew.contains(each->title) ? each->initial() : given.at(each->title));
  check(result);
  return result;
}

std::vector<Value> Network::variables() const {
  const auto recording = std::const_pointer_cast<detail::Recording>(recording_);
  std::vector<Value> found;
  for (const auto& [name, index] : recording->names) {
    if (!detail::is_input(recording->nodes[index]))
      found.push_back(detail::TapeAccess::value(recording, index));
  }
  return found;
}

void Network::check(const Parameters& parameters) const {
  detail::require_given(*recording_, detail::variables_of(*recording_), parameters);
}

}  // namespace outlive
