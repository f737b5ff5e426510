#pragma once

// The machine that the stand-in plays. It is the directory $STAND_IN_DRIVER, which all processes of
// a test share. Each setting is a file that holds a number; docs/testing.md lists them.

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stand_in {

// Throws `otherwise`, which `call` returns.
inline void require(bool condition, CUresult otherwise) {
  if (!condition) throw CUresult{otherwise};
}

std::string machine_directory();
std::int64_t setting(std::string_view name, std::int64_t otherwise);
int attribute(CUdevice_attribute which);

// Adds a line to a file of the machine, and reads the lines of one.
void note(const std::string& name, std::int64_t number);
std::vector<std::int64_t> notes(const std::string& name);

// Throws the error that the test has set for this function of the driver, if it has set one.
void refuse_if_told(std::string_view function);

// Throws unless this thread has a context that nothing has broken.
void require_live_context();

// The error that has broken this process's context, or CUDA_SUCCESS.
CUresult context_error();

// Breaks this process's context and, under MPS, all others on its card.
void break_context(CUresult error);

// The body of a function of the driver.
CUresult call(const auto& body, const char* function = __builtin_FUNCTION()) try {
  refuse_if_told(function);
  body();
  return CUDA_SUCCESS;
} catch (const CUresult& error) {
  return error;
}

// The same for a function that needs a context.
CUresult call_in_context(const auto& body, const char* function = __builtin_FUNCTION()) {
  return call(
      [&] {
        require_live_context();
        body();
      },
      function);
}

}  // namespace stand_in
