#pragma once

// What tests observe of the machine, and borrow from it.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace outlive::test {

std::vector<int> children_of(int parent);

// False for a zombie too.
bool is_running(int process);

// Returns once each of its threads has stopped. They run on for a while after the signal.
void freeze(int process);

std::int64_t open_descriptors(int process);

// A number from /proc/PID/status, such as "RssAnon" (in KiB) or "Threads".
std::int64_t status_number(int process, const std::string& field);

// This process's, in bytes. Unlike the resident size, it does not depend on fragmentation.
std::int64_t heap_in_use();

// Over all its threads.
std::int64_t context_switches(int process);

class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }
  std::vector<std::filesystem::path> files() const;  // At any depth.

  // Writes a shell script, and returns its path.
  std::string script(const std::string& name, const std::string& body) const;

 private:
  std::filesystem::path path_;
};

// Sets a variable for as long as it lives. Make it before any device, and let it outlive them all.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> previous_;
};

// A file of the build tree, such as "bin/outlive".
std::string built(const std::string& path);

}  // namespace outlive::test
