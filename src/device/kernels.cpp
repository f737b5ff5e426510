#include "device/kernels.hpp"

#include <algorithm>

#include "core/format.hpp"
#include "core/internals.hpp"
#include "device/supervisor.hpp"
#include "os/resources.hpp"
#include "toolchain/signature.hpp"

namespace outlive::detail {
namespace {

constexpr std::size_t max_remembered_bytes = 64 << 20;
constexpr std::size_t max_waiting = 1024;

// Each takes about 110 MiB. With this many, a small transformer waits only for its slowest kernel.
constexpr unsigned max_compilers = 16;

jit::Kernel handle_for(std::shared_ptr<const CompiledKernel> compiled) {
  jit::Kernel kernel;
  Internals::compiled(kernel) = std::move(compiled);
  return kernel;
}

jit::Source image_of(const CompiledKernel& kernel, jit::Format format) {
  if (kernel.owner->info().backend == Backend::cpu) {
    raise(ErrorKind::unsupported, "{} was compiled for the cpu, so it has no PTX and no cubin",
          kernel.name);
  }
  const Binary binary(*kernel.binary);
  const std::string_view code = format == jit::Format::ptx ? binary.ptx : binary.image;
  if (code.empty()) raise(ErrorKind::unsupported, "{} came as a cubin, with no PTX", kernel.name);
  return {.code = std::string(code), .name = binary.symbol, .format = format};
}

}  // namespace

Kernels::Kernels(Inventory& inventory, DiskCache disk, bool keeps_sources)
    : inventory_(inventory),
      disk_(std::move(disk)),
      keeps_sources_(keeps_sources),
      compilers_("outlive-compile", max_waiting,
                 std::min(static_cast<unsigned>(resources().cores()), max_compilers)) {}

Future<jit::Kernel> Kernels::compile(const std::shared_ptr<Driver>& owner,
                                     const jit::Source& source) {
  const auto recipe = std::make_shared<const Recipe>(owner->info(), source);
  const auto promise = std::make_shared<Promise<jit::Kernel>>(owner);
  Future<jit::Kernel> future = promise->future();
  if (jit::Kernel known = recall(owner, *recipe); known.valid()) {
    promise->succeed(std::move(known));
    return future;
  }
  const bool posted = compilers_.post([this, owner, recipe, promise] {
    const ResolvingFor resolving(*owner);
    if (promise->state()->ready()) return;  // Cancelled.
    promise->run([&] {
      return install(owner, *recipe,
                     std::make_shared<const std::string>(recipe->build(disk_, stopping_)));
    });
  });
  if (!posted) promise->fail(closed_error());
  return future;
}

jit::Kernel Kernels::recall(const std::shared_ptr<Driver>& owner, const Recipe& recipe) {
  std::unique_lock lock(mutex_);
  const auto found = memory_.find(recipe.key());
  if (found == memory_.end()) return {};
  const Remembered remembered = found->second;
  lock.unlock();
  if (auto live = remembered.kernel.lock()) return handle_for(std::move(live));
  return install(owner, recipe, remembered.binary);
}

jit::Kernel Kernels::install(const std::shared_ptr<Driver>& owner, const Recipe& recipe,
                             const std::shared_ptr<const std::string>& binary) {
  auto parameters = read_signature(*binary, recipe.source());
  const std::uint64_t version =
      inventory_.add({{.kind = Request::Kind::load_kernel},
                      [binary](const Bases&) { return File::holding(*binary); }});
  const std::shared_ptr<const CompiledKernel> kernel(
      new CompiledKernel{{owner, version},
                         recipe.source().name,
                         std::move(parameters),
                         binary,
                         keeps_sources_ ? recipe.source() : jit::Source()},
      [this](const CompiledKernel* unused) {
        inventory_.remove(unused->version);
        delete unused;
      });
  if (recipe.key().empty()) return handle_for(kernel);

  const std::scoped_lock lock(mutex_);
  const auto [entry, added] = memory_.try_emplace(recipe.key(), binary);
  entry->second.kernel = kernel;
  if (added) {
    oldest_first_.push_back(&entry->first);
    remembered_bytes_ += entry->first.size() + binary->size();
  }
  for (; remembered_bytes_ > max_remembered_bytes; oldest_first_.pop_front()) {
    const auto oldest = memory_.find(*oldest_first_.front());
    remembered_bytes_ -= oldest->first.size() + oldest->second.binary->size();
    memory_.erase(oldest);
  }
  return handle_for(kernel);
}

void Kernels::keep(const std::string& name, const jit::Kernel& kernel) {
  const std::scoped_lock lock(mutex_);
  if (!stopping_) kept_.try_emplace(name, kernel);
}

jit::Kernel Kernels::kept(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto found = kept_.find(name);
  return found == kept_.end() ? jit::Kernel() : found->second;
}

void Kernels::stop() {
  stopping_ = true;
  compilers_.stop(after(std::chrono::seconds(2)));

  // Each kernel holds the owner of this object, so they are let go outside the lock.
  decltype(kept_) kept;
  const std::scoped_lock lock(mutex_);
  kept.swap(kept_);
}

}  // namespace outlive::detail

namespace outlive::jit {

const std::string& Kernel::name() const { return detail::compiled(*this)->name; }
Source Kernel::ptx() const { return detail::image_of(*detail::compiled(*this), Format::ptx); }
Source Kernel::cubin() const { return detail::image_of(*detail::compiled(*this), Format::cubin); }

}  // namespace outlive::jit
