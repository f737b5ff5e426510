// Which cards a process sees, and who has a context on them.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <sstream>

#include "driver/stand_in/machine.hpp"

// A process has one context at most.
struct CUctx_st {
  std::mutex mutex;
  int holds = 0;
  CUdevice device = 0;
  int card = 0;
  int lock = -1;  // A descriptor, whose lock tells other processes of this context.
  std::size_t earlier_faults = 0;
  CUresult error = CUDA_SUCCESS;
};

namespace stand_in {
namespace {

CUctx_st primary;
thread_local std::vector<CUcontext> context_stack;

std::string faults_of(int card) { return "faults-" + std::to_string(card); }

// The UUID of a card is 15 bytes of 0xab, and then its number.
bool is_named(int card, const std::string& word) {
  const std::string prefix = setting("mig", 0) != 0 ? "MIG" : "GPU";
  return word == std::to_string(card) ||
         word == prefix + "-abababab-abab-abab-abab-ababababab0" + std::to_string(card);
}

std::vector<int> read_visible_cards() {
  std::vector<int> all(static_cast<std::size_t>(setting("cards", 1)));
  std::ranges::generate(all, [next = 0]() mutable { return next++; });
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  if (list == nullptr) return all;
  std::vector<int> visible;
  std::istringstream words(list);
  for (std::string word; std::getline(words, word, ',');) {
    const auto found = std::ranges::find_if(all, [&](int card) { return is_named(card, word); });
    if (found == all.end()) break;
    visible.push_back(*found);
  }
  return visible;
}

// As in the real driver, the variable is read once. Each new machine counts as a new start, so that
// one process can run many tests.
std::vector<int> visible_cards() {
  static std::mutex mutex;
  static std::string machine;
  static std::vector<int> visible;
  const std::scoped_lock lock(mutex);
  if (machine != machine_directory()) visible = read_visible_cards();
  machine = machine_directory();
  return visible;
}

int card_at(CUdevice device) {
  const std::vector<int> visible = visible_cards();
  require(device >= 0 && device < std::ssize(visible), CUDA_ERROR_INVALID_DEVICE);
  return visible[static_cast<std::size_t>(device)];
}

// A context locks one byte of the file "contexts-CARD". The lock ends with its process, however
// that ends. Which byte it is tells how many faults came before the context.
constexpr off_t bytes_per_fault = 1 << 22;  // More than any process ID.

bool is_any_locked(int file, off_t size) {
  struct flock range{
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = size, .l_pid = 0};
  return ::fcntl(file, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

CUresult admit(int file, std::size_t faults) {
  const auto first = static_cast<off_t>(faults) * bytes_per_fault;
  const int mode = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
  if (mode == CU_COMPUTEMODE_PROHIBITED) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  if (attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0) {
    // After a fault, the server waits until all the clients that it reached have gone.
    if (first > 0 && is_any_locked(file, first)) return CUDA_ERROR_MPS_SERVER_NOT_READY;
  } else if (mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS && is_any_locked(file, 0)) {
    return CUDA_ERROR_DEVICE_UNAVAILABLE;
  }
  struct flock own{.l_type = F_WRLCK,
                   .l_whence = SEEK_SET,
                   .l_start = first + ::getpid(),
                   .l_len = 1,
                   .l_pid = 0};
  return ::fcntl(file, F_OFD_SETLK, &own) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

void create_context(CUdevice device) {
  const int card = card_at(device);
  const std::string name = "contexts-" + std::to_string(card);
  const int file = ::open((machine_directory() + name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  ::flock(file, LOCK_EX);
  const std::size_t faults = notes(faults_of(card)).size();
  const auto limit = static_cast<std::size_t>(setting("context_limit", INT64_MAX));
  const CUresult result =
      notes(name).size() < limit ? admit(file, faults) : CUDA_ERROR_OUT_OF_MEMORY;
  result == CUDA_SUCCESS ? note(name, ::getpid()) : note("refusals", result);
  ::flock(file, LOCK_UN);
  if (result != CUDA_SUCCESS) ::close(file);
  require(result == CUDA_SUCCESS, result);
  primary.device = device;
  primary.card = card;
  primary.lock = file;
  primary.earlier_faults = faults;
  primary.error = CUDA_SUCCESS;
}

}  // namespace

CUresult context_error() {
  const std::scoped_lock lock(primary.mutex);
  if (primary.error == CUDA_SUCCESS) {
    const auto faults = notes(faults_of(primary.card));
    if (faults.size() > primary.earlier_faults)
      primary.error = static_cast<CUresult>(faults[primary.earlier_faults]);
  }
  return primary.error;
}

void break_context(CUresult error) {
  if (context_error() != CUDA_SUCCESS) return;
  const std::scoped_lock lock(primary.mutex);
  if (attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0) note(faults_of(primary.card), error);
  primary.error = error;
}

void require_live_context() {
  require(!context_stack.empty() && context_stack.back() != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  const CUresult error = context_error();
  require(error == CUDA_SUCCESS, error);
}

}  // namespace stand_in

using namespace stand_in;  // NOLINT(google-build-using-namespace)

CUresult cuInit(unsigned /*flags*/) {
  return call([] { require(!visible_cards().empty(), CUDA_ERROR_NO_DEVICE); });
}

CUresult cuDriverGetVersion(int* version) {
  return call([&] { *version = static_cast<int>(setting("version", CUDA_VERSION)); });
}

CUresult cuDeviceGetCount(int* count) {
  return call([&] { *count = static_cast<int>(visible_cards().size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call([&] {
    card_at(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return call([&] { std::snprintf(name, size, "Stand-in %d", card_at(device)); });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return call([&] {
    std::ranges::fill(uuid->bytes, '\xab');
    uuid->bytes[15] = static_cast<char>(card_at(device));
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice /*device*/) {
  return call([&] { *value = attribute(which); });
}

CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute which, CUdevice, CUdevice) {
  return call([&] {
    *value = which == CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED
                 ? static_cast<int>(setting("peer_access", 0))
                 : 0;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call([&] {
    const std::scoped_lock lock(primary.mutex);
    if (primary.holds == 0) create_context(device);
    require(primary.device == device, CUDA_ERROR_NOT_SUPPORTED);
    ++primary.holds;
    *context = &primary;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) {
  const std::scoped_lock lock(primary.mutex);
  if (--primary.holds == 0) ::close(primary.lock);
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return call([&] {
    (context_stack.empty() ? context_stack.emplace_back() : context_stack.back()) = context;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call([&] { *context = context_stack.empty() ? nullptr : context_stack.back(); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call([&] { context_stack.push_back(context); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return call([&] {
    require(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
    *context = context_stack.back();
    context_stack.pop_back();
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call_in_context([&] { *device = primary.device; });
}
