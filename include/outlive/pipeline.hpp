#pragma once

/// \file
/// A Pipeline overlaps the stages of work on a series of items.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#include <outlive/future.hpp>

namespace outlive {
namespace detail {

// The untyped half of a Pipeline: a thread for each stage, and the items between push and pop.
class OUTLIVE_API Conveyor {
 public:
  Conveyor(std::int64_t capacity, std::size_t stages);
  Conveyor(const Conveyor&) = delete;
  Conveyor& operator=(const Conveyor&) = delete;
  ~Conveyor();

  // `start` posts an item's steps, and gives what `take` will.
  bool admit(bool wait, const std::function<std::shared_ptr<void>()>& start);
  void post(std::size_t stage, std::function<void()> step);

  // Null once closed and empty. The item keeps its room until `release`.
  std::shared_ptr<void> take();
  void release();
  void close();

 private:
  struct Inside;
  std::unique_ptr<Inside> inside_;
};

template <class T, class Stage>
using StageStep = Continuation<T, std::reference_wrapper<Stage>>;

template <class T, class... Stages>
struct AfterStages {
  using type = T;
};
template <class T, class Stage, class... Rest>
struct AfterStages<T, Stage, Rest...> : AfterStages<typename StageStep<T, Stage>::Value, Rest...> {
};

}  // namespace detail

/// Takes items through stages, each on a thread of its own, so stages of different items overlap.
///
/// A stage is a function as for `Future::then`. If it returns a future it goes on to its next item,
/// and the next stage waits. Each stage sees the items one at a time and in order. An item that
/// fails skips later stages, but for those that take a `Result`.
///
/// Any thread may call, but no stage. The destructor waits for the stages that are running, and
/// drops all other work.
template <class In, class Out>
class Pipeline {
 public:
  /// Starts a thread for each stage. At most `capacity` items are between a push and the end of
  /// their pop.
  template <class... Stages>
  explicit Pipeline(std::int64_t capacity, Stages... stages)
      : start_([all = std::make_shared<std::tuple<Stages...>>(std::move(stages)...)](
                   detail::Conveyor& conveyor, Future<In> item) {
          return through<0>(conveyor, all, std::move(item));
        }),
        conveyor_(capacity, sizeof...(Stages)) {}

  /// Waits for room, and adds an item. Once the pipeline is closed it returns false.
  bool push(In item) { return admit(item, /*wait=*/true); }

  /// Adds an item without waiting. If the pipeline is full or closed, it returns false and leaves
  /// `item` as it was.
  [[nodiscard]] bool try_push(In&& item) { return admit(item, /*wait=*/false); }

  /// Waits for the oldest item. It returns nothing once the pipeline is closed and empty.
  std::optional<Result<Out>> pop() {
    const auto next = std::static_pointer_cast<Future<Out>>(conveyor_.take());
    if (!next) return std::nullopt;
    const std::shared_ptr<void> room(nullptr, [this](void* /*none*/) { conveyor_.release(); });
    return std::move(*next).result();
  }

  /// Refuses more items. Those inside go on.
  void close() { conveyor_.close(); }

 private:
  template <std::size_t index, class T, class... Stages>
  static Future<Out> through(detail::Conveyor& conveyor,
                             const std::shared_ptr<std::tuple<Stages...>>& stages, Future<T> item) {
    if constexpr (index == sizeof...(Stages)) {
      return item;
    } else {
      using Step = detail::StageStep<T, std::tuple_element_t<index, std::tuple<Stages...>>>;
      const auto step = std::make_shared<Step>(
          Step{std::move(item), std::get<index>(*stages), detail::Promise<typename Step::Value>()});
      auto next = step->promise.future();
      conveyor.post(index, [step, stages] { Step::run(step); });
      return through<index + 1>(conveyor, stages, std::move(next));
    }
  }

  bool admit(In& item, bool wait) {
    return conveyor_.admit(wait, [&] {
      const detail::Promise<In> given;
      given.succeed(std::move(item));
      return std::make_shared<Future<Out>>(start_(conveyor_, given.future()));
    });
  }

  std::function<Future<Out>(detail::Conveyor&, Future<In>)> start_;
  detail::Conveyor conveyor_;
};

/// Makes a Pipeline, and works out the type of its results from the stages.
template <class In, class... Stages>
auto make_pipeline(std::int64_t capacity, Stages... stages) {
  return Pipeline<In, typename detail::AfterStages<In, Stages...>::type>(capacity,
                                                                         std::move(stages)...);
}

}  // namespace outlive
