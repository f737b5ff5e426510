#include "device/job.hpp"

#include <cstring>

#include "command/memory.hpp"
#include "core/format.hpp"
#include "core/layout.hpp"
#include "device/recycling.hpp"
#include "device/runtime.hpp"

namespace outlive {
namespace detail {
namespace {

// A copy of this size takes a few microseconds, so the thread that sees the job end may as well do
// it.
constexpr std::int64_t max_inline_delivery = 64 << 10;

}  // namespace

void check_upload(const View& to, const Source& source) {
  if (!to.valid()) refuse("upload: the view refers to no memory");
  if (source.dtype != to.dtype()) {
    refuse("upload: the data is {}, but the view is {}", source.dtype, to.dtype());
  }
  if (source.count != to.size()) {
    refuse("upload: the data has {} elements, but the view {} has {}", source.count, to.shape(),
           to.size());
  }
}

void check_download(const View& from, const Sink& sink) {
  if (sink.dtype() != from.dtype()) {
    refuse("download: {} was asked for, but the view is {}", sink.dtype(), from.dtype());
  }
}

PinnedMemory stage(const View& to, const void* data) {
  PinnedMemory staging = runtime_of(to).pin(Placement::upload, to.dtype(), {to.size()});
  if (to.size() > 0)
    std::memcpy(staging.data, data, static_cast<std::size_t>(to.size()) * size_of(to.dtype()));
  return staging;
}

void add_upload(Work& work, const PinnedMemory& staging, const View& to) {
  record(work.program, Upload{{.from = staging.view.view(to.shape()), .to = to}});
}

void add_download(Work& work, const View& from, std::shared_ptr<Sink> sink) {
  PinnedMemory staging = runtime_of(from).pin(Placement::download, from.dtype(), {from.size()});
  record(work.program, Download{{.from = from, .to = staging.view.view(from.shape())}});
  work.slow_to_deliver |=
      sink->copies() && from.size() * element_size(from.dtype()) > max_inline_delivery;
  work.deliveries.push_back({std::move(staging), std::move(sink)});
}

std::string Work::title() const {
  if (!label.empty()) return label;
  constexpr std::size_t most = 4;
  const std::vector<Step> steps = steps_of(program.bytes());
  std::string names;
  for (const Step& step : std::span(steps).first(std::min(steps.size(), most))) {
    std::string_view name = row(step.opcode).name;
    for (const KernelUse& use : program.kernels()) {
      if (&program.bytes()[use.command] == step.bytes.data())
        name = static_cast<const CompiledKernel&>(*use.kernel).name;
    }
    names += text("{}{}", names.empty() ? "" : ", ", name);
  }
  if (steps.size() > most) names += text(" and {} more", steps.size() - most);
  return names.empty() ? "synchronize" : names;
}

void PinnedMemory::wait_for_uploads() const {
  driver_of(view)->attend();
  nap_until([&] { return *uploads == 0; }, never);
}

}  // namespace detail

Job::Job() = default;
Job::Job(Job&&) noexcept = default;
Job& Job::operator=(Job&&) noexcept = default;
Job::~Job() = default;

detail::Program& Job::program() {
  if (!work_) work_ = detail::fresh_work();
  return work_->program;
}

void Job::add_upload(const View& to, const detail::Source& source) {
  detail::check_upload(to, source);
  program();
  detail::add_upload(
      *work_, source.pinned != nullptr ? *source.pinned : detail::stage(to, source.data), to);
}

void Job::add_download(const View& from, const std::shared_ptr<detail::Sink>& sink) {
  detail::check_download(from, *sink);
  program();
  detail::add_download(*work_, from, sink);
}

void Job::label(std::string text) {
  program();
  work_->label = std::move(text);
}

Replayability Job::replayable() const {
  return work_ ? detail::replayability(work_->program) : Replayability();
}

}  // namespace outlive
