// A user's library of custom commands. It finds the driver itself, so it builds without a toolkit.

#include <dlfcn.h>

#include <csignal>
#include <thread>

#include <outlive/custom.hpp>

namespace {

using outlive::custom::Context;

template <class... Arguments>
void driver(const char* name, Arguments... arguments) {
  static void* const library = ::dlopen("libcuda.so.1", RTLD_NOW);
  if (reinterpret_cast<int (*)(Arguments...)>(::dlsym(library, name))(arguments...) != 0) {
    throw std::runtime_error(name);
  }
}

void copy(const Context& context, void* to, const void* from, std::size_t size) {
  if (context.backend == outlive::Backend::cpu) {
    std::memcpy(to, from, size);
  } else {
    driver("cuMemcpyAsync", to, from, size, context.stream);
  }
}

void await_stream(const Context& context) {
  if (context.stream != nullptr) driver("cuStreamSynchronize", context.stream);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Element i of the output is element i + shift of the input, round the end.
void rotate(const Context& context) {
  const auto& from = context.inputs[0];
  const auto& to = context.outputs[0];
  const std::int64_t count = to.shape[0];
  for (std::int64_t i = 0; i < count; ++i) {
    copy(context, static_cast<float*>(to.data) + i * to.strides[0],
         static_cast<const float*>(from.data) +
             (i + context.unpack<int>()) % count * from.strides[0],
         sizeof(float));
  }
}

// Adds 1 on the host.
void increment(const Context& context) {
  float value = 0;
  await_stream(context);
  copy(context, &value, context.updates[0].data, sizeof value);
  await_stream(context);
  ++value;
  copy(context, context.updates[0].data, &value, sizeof value);
  await_stream(context);
}

// Copies a vector of i32. At a -1 it kills its process, at a -2 it takes 4 s, and at a -3 it
// throws.
void copy_unless_poisoned(const Context& context) {
  std::vector<int> values(context.inputs[0].shape[0]);
  const std::size_t size = values.size() * sizeof(int);
  await_stream(context);
  copy(context, values.data(), context.inputs[0].data, size);
  await_stream(context);
  for (const int value : values) {
    if (value == -1) std::raise(SIGKILL);
    if (value == -2) std::this_thread::sleep_for(std::chrono::seconds(4));
    if (value == -3) throw std::runtime_error("poisoned");
  }
  copy(context, context.outputs[0].data, context.inputs[0].data, size);
}

void complain(const Context& /*context*/) { throw std::runtime_error("not today"); }

void crash(const Context& /*context*/) { __builtin_trap(); }
}
#pragma GCC visibility pop
