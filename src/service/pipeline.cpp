#include <deque>

#include <outlive/pipeline.hpp>

#include "actor/actor.hpp"
#include "core/format.hpp"

namespace outlive::detail {

struct Conveyor::Inside {
  std::mutex mutex;
  std::condition_variable has_room;
  std::condition_variable has_item;
  std::deque<std::shared_ptr<void>> items;
  std::int64_t room = 0;
  bool closed = false;
  std::atomic<bool> abandoned{false};
  std::deque<Actor> stages;
};

Conveyor::Conveyor(std::int64_t capacity, std::size_t stages)
    : inside_(std::make_unique<Inside>()) {
  if (capacity < 1) refuse("Pipeline: the capacity must be positive, not {}", capacity);
  inside_->room = capacity;
  while (inside_->stages.size() < stages)
    inside_->stages.emplace_back("outlive-stage", Actor::unbounded);
}

Conveyor::~Conveyor() {
  inside_->abandoned = true;
  for (Actor& stage : inside_->stages) stage.stop(never);
}

bool Conveyor::admit(bool wait, const std::function<std::shared_ptr<void>()>& start) {
  Inside& self = *inside_;
  std::unique_lock lock(self.mutex);
  self.has_room.wait(lock, [&] { return self.closed || self.room > 0 || !wait; });
  if (self.closed || self.room == 0) return false;
  self.items.push_back(start());
  --self.room;
  self.has_item.notify_one();
  return true;
}

// A step that is dropped fails its future, so the next stage is not left waiting.
void Conveyor::post(std::size_t stage, std::function<void()> step) {
  inside_->stages[stage].post([&abandoned = inside_->abandoned, step = std::move(step)]() mutable {
    if (const auto own = std::exchange(step, nullptr); !abandoned) own();
  });
}

std::shared_ptr<void> Conveyor::take() {
  Inside& self = *inside_;
  std::unique_lock lock(self.mutex);
  self.has_item.wait(lock, [&] { return self.closed || !self.items.empty(); });
  if (self.items.empty()) return nullptr;
  std::shared_ptr<void> item = std::move(self.items.front());
  self.items.pop_front();
  return item;
}

void Conveyor::release() {
  const std::scoped_lock lock(inside_->mutex);
  ++inside_->room;
  inside_->has_room.notify_one();
}

void Conveyor::close() {
  const std::scoped_lock lock(inside_->mutex);
  inside_->closed = true;
  inside_->has_room.notify_all();
  inside_->has_item.notify_all();
}

}  // namespace outlive::detail
