#include "device/snapshot.hpp"

#include "core/format.hpp"
#include "core/layout.hpp"

namespace outlive {

using detail::Block;

Snapshot::Copies::Copies(detail::Runtime& owner, std::vector<View> originals)
    : runtime(owner.shared_from_this()), views(std::move(originals)) {
  std::int64_t size = 0;
  for (const View& view : views) {
    // Found now, not at the restore, when it is too late.
    if (view.sealed() || detail::Region(view).may_repeat()) {
      detail::refuse(
          "snapshot: view {} could not be restored: it is sealed, or its elements overlap",
          offsets.size() + 1);
    }
    offsets.push_back(size);
    size += detail::round_up(detail::checked_bytes(view.dtype(), view.shape()), 256);
  }
  good = owner.allocate(detail::Placement::sealed, size);
  draft = owner.allocate(detail::Placement::sealed, size);
  good->damage.assign({0, size},
                      std::make_shared<const Error>(ErrorKind::stale_buffer,
                                                    "no update of this snapshot has succeeded"));
}

View Snapshot::Copies::copy_of(std::size_t index, const std::shared_ptr<Block>& block) const {
  return detail::dense_view(block, views[index].dtype(), views[index].shape(), offsets[index]);
}

Snapshot::Copies& Snapshot::copies() const {
  if (!copies_) detail::refuse("this Snapshot is empty: Device::snapshot makes one");
  return *copies_;
}

Future<void> Snapshot::update() const {
  Copies& self = copies();
  auto work = std::make_unique<detail::Work>();
  work->program.allow_filling(*self.draft);
  for (std::size_t i = 0; i < self.views.size(); ++i) {
    detail::record(work->program, Copy{self.views[i], self.copy_of(i, self.draft)});
  }
  work->swapped = {self.good, self.draft};
  Future<void> updated = self.runtime->submit(work);
  const std::scoped_lock lock(self.mutex);
  self.updated = updated;
  return updated;
}

Future<void> Snapshot::updated() const {
  const std::scoped_lock lock(copies().mutex);
  return copies_->updated;
}

Future<void> Snapshot::restore() const {
  const Copies& self = copies();
  auto work = std::make_unique<detail::Work>();
  for (std::size_t i = 0; i < self.views.size(); ++i) {
    detail::record(work->program, Copy{self.copy_of(i, self.good), self.views[i]});
  }
  return self.runtime->submit(work);
}

}  // namespace outlive
