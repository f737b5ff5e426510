#include "support/system.hpp"

#include <malloc.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <thread>

// Only a sanitizer that replaces malloc defines it, and g++ 12 has no header for it.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace outlive::test {
namespace {

namespace fs = std::filesystem;

fs::path proc(int process) { return "/proc/" + std::to_string(process); }

std::string field_of(const fs::path& directory, const std::string& field) {
  std::ifstream status(directory / "status");
  for (std::string word; status >> word;) {
    if (word == field + ':' && status >> word) return word;
  }
  return {};
}

}  // namespace

std::vector<int> children_of(int parent) {
  std::vector<int> children;
  for (const auto& entry : fs::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (name.find_first_not_of("0123456789") == std::string::npos &&
        field_of(entry.path(), "PPid") == std::to_string(parent)) {
      children.push_back(std::stoi(name));
    }
  }
  return children;
}

bool is_running(int process) {
  // The first thread of a process is a zombie while the others are still ending.
  const std::string threads = field_of(proc(process), "Threads");
  return !threads.empty() && (field_of(proc(process), "State") != "Z" || threads != "1");
}

void freeze(int process) {
  ::kill(process, SIGSTOP);
  const auto runs = [](const fs::directory_entry& thread) {
    const std::string state = field_of(thread.path(), "State");
    return !state.empty() && state != "T";
  };
  while (std::ranges::any_of(fs::directory_iterator(proc(process) / "task"), runs))
    std::this_thread::yield();
}

std::int64_t open_descriptors(int process) {
  return std::distance(fs::directory_iterator(proc(process) / "fd"), {});
}

std::int64_t status_number(int process, const std::string& field) {
  return std::stoll(field_of(proc(process), field));
}

std::int64_t heap_in_use() {
  if (__sanitizer_get_current_allocated_bytes != nullptr)
    return static_cast<std::int64_t>(__sanitizer_get_current_allocated_bytes());
  const struct mallinfo2 heap = ::mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

std::int64_t context_switches(int process) {
  std::int64_t total = 0;
  for (const auto& thread : fs::directory_iterator(proc(process) / "task")) {
    for (const char* field : {"voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"}) {
      total += std::stoll('0' + field_of(thread.path(), field));
    }
  }
  return total;
}

TemporaryDirectory::TemporaryDirectory() {
  std::string name = fs::temp_directory_path() / "outlive test XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::vector<fs::path> TemporaryDirectory::files() const {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path_)) {
    if (!entry.is_directory()) found.push_back(entry.path());
  }
  return found;
}

std::string TemporaryDirectory::script(const std::string& name, const std::string& body) const {
  const fs::path file = path_ / name;
  std::ofstream(file) << "#!/bin/sh\n" << body << '\n';
  fs::permissions(file, fs::perms::owner_all);
  return file;
}

// NOLINTBEGIN(concurrency-mt-unsafe)
ScopedVariable::ScopedVariable(const char* name, const std::string& value) : name_(name) {
  if (const char* previous = std::getenv(name)) previous_ = previous;
  ::setenv(name, value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
  previous_ ? ::setenv(name_, previous_->c_str(), 1) : ::unsetenv(name_);
}
// NOLINTEND(concurrency-mt-unsafe)

std::string built(const std::string& path) {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / path;
}

}  // namespace outlive::test
