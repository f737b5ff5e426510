#pragma once

#include <map>
#include <mutex>

#include "command/custom.hpp"

namespace outlive::detail {

// Finds and calls users' functions, for both backends. Any thread may call.
class CustomFunctions {
 public:
  bool is_loaded(const WireCall& command);

  // Throws `unavailable` if the function cannot be loaded, and whatever the function throws, with
  // its name.
  void call(const WireCall& command, Backend backend, void* stream);

 private:
  custom::Signature* load(const WireCall& command);

  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, custom::Signature*> loaded_;
};

}  // namespace outlive::detail
