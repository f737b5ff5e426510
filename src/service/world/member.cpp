#include "service/world/member.hpp"

#include "command/memory.hpp"
#include "core/format.hpp"
#include "device/internal_memory.hpp"
#include "service/world/card.hpp"

namespace outlive::detail {
namespace {

// An attempt that loses a worker says little of the network, and so counts for less.
constexpr int max_failed_attempts = 3;
constexpr int max_attempts = 100;

std::uint64_t next_id() {
  static std::atomic<std::uint64_t> made{0};
  return ++made;
}

// An offer begins with one of these, and goes on with what came of some work or why nothing did.
constexpr char done = '+';
constexpr char failed = '-';
constexpr char lost_worker = '!';

std::string complaints_in(const std::vector<std::string>& offers) {
  std::string all;
  for (const std::string& offer : offers) {
    if (!offer.starts_with(done) && all.size() < 1000)
      all += (all.empty() ? "" : "; ") + offer.substr(1);
  }
  return all;
}

}  // namespace

Member::Member(Device device, Line line, const WorldOptions& options)
    : Seat{next_id(), line.rank, line.size, internal_array(device, DType::u8, {1})},
      device_(std::move(device)),
      runtime_(Internals::runtime(*device_)),
      line_(std::move(line)),
      options_(options),
      board_(runtime_.pin(Placement::download, DType::u8, {sizeof(Noticeboard)})) {
  new (board_.data) Noticeboard{1, {}};
}

void Member::start(const std::weak_ptr<Member>& self) {
  // The job that zeroes the token may be ending now, and would read the hook if it failed.
  drains(never, [] { return false; });
  static_cast<Block&>(*Internals::allocation(token)).on_failure = [self](const Error& error) {
    if (const auto alive = self.lock()) alive->abort(text("a collective failed: {}", error.what()));
  };
  watching_ = device_->watch([this](const Health& health) {
    const std::scoped_lock lock(mutex_);
    if (health.state == DeviceState::failed || health.state == DeviceState::closed) {
      end(epoch_, text("the device of rank {} is {}", rank, health.state), /*tell=*/true);
    } else if (health.generation > generation_) {
      end(epoch_, text("rank {} lost its worker: {}", rank, health.last_error->what()),
          /*tell=*/true);
    }
  });
  listener_ = std::thread([this] { listen(); });
}

void Member::close() {
  watching_ = {};
  const bool drained = drains(after(options_.abort_timeout), [] { return false; });
  std::unique_lock lock(mutex_);
  if (!drained)
    end(epoch_, text("rank {} left in the middle of a collective", rank), /*tell=*/true);
  broken_ = Error(ErrorKind::closed, "this rank has left its World");
  closing_ = true;
  heard_.notify_all();
  lock.unlock();
  aborts_.stop(never);
  send({Frame::Kind::farewell});
  rounds_.stop(never);
  hang_up(line_.connection);
  if (listener_.joinable()) listener_.join();
  line_.hub.reset();
  submit(Connect::Phase::leave);  // It holds the noticeboard for as long as the worker reads that.
  device_.reset();
}

std::uint64_t Member::epoch() {
  const std::scoped_lock lock(mutex_);
  return epoch_;
}

std::optional<Error> Member::failure() {
  const std::scoped_lock lock(mutex_);
  if (ended_ < epoch_) return std::nullopt;
  return Error(ErrorKind::aborted, reason_);
}

void Member::abort(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  end(epoch_, text("on rank {}, {}", rank, reason), /*tell=*/true);
}

void Member::end(std::uint64_t epoch, const std::string& reason, bool tell) {
  if (epoch <= ended_ || closing_) return;
  ended_ = epoch;
  reason_ = reason;
  if (epoch >= epoch_) board().ended = 1;
  runtime_.telemetry().log(LogEntry::Level::warning, text("epoch {} has ended: {}", epoch, reason));
  aborts_.post([this, epoch, reason, tell] {
    if (tell) send({Frame::Kind::end, epoch, reason});
    see_abort_through(epoch);
  });
}

void Member::see_abort_through(std::uint64_t epoch) {
  const std::uint64_t generation = runtime_.monitor().health().generation;
  if (drains(after(options_.abort_timeout), [&] { return this->epoch() > epoch; })) return;
  runtime_.supervisor().evict(
      generation, {ErrorKind::timeout,
                   text("the worker was still in a collective {} ms after its epoch had ended",
                        options_.abort_timeout.count())});
}

// Whether the collectives so far end in time, or that has ceased to matter. It naps, since a queue
// of stuck jobs may be full, and the thread may be one that cannot wait for a future.
bool Member::drains(Clock::time_point limit, const std::function<bool()>& moot) {
  auto work = std::make_unique<Work>();
  work->label = "await collectives";
  record(work->program, Touch{token});
  std::optional<Future<void>> touched;
  return nap_until(
      [&] {
        if (!touched) touched = runtime_.try_submit(work, {});
        return (touched && touched->ready()) || moot();
      },
      limit);
}

// After a farewell the others may still be finishing the last collective.
void Member::break_up(const std::string& reason, bool at_once) {
  if (!broken_) {
    broken_ = Error(ErrorKind::unavailable, reason);
    aborts_.post([this, reason, limit = after(options_.abort_timeout)] {
      nap_until([&] { return closing_ || failure(); }, limit);
      const std::scoped_lock lock(mutex_);
      end(epoch_, reason, /*tell=*/false);
    });
  }
  if (at_once) end(epoch_, reason, /*tell=*/false);
}

void Member::listen() {
  name_this_thread("outlive-listen");
  while (const std::optional<Frame> frame = Frame::receive(line_.connection)) hear(*frame);
  const std::scoped_lock lock(mutex_);
  if (!broken_) break_up("the process of rank 0 is gone", /*at_once=*/true);
  heard_.notify_all();
}

void Member::hear(const Frame& frame) {
  const std::scoped_lock lock(mutex_);
  switch (frame.kind) {
    case Frame::Kind::end: end(frame.number, frame.text, /*tell=*/false); break;
    case Frame::Kind::offer: offers_.push_back(frame); break;
    case Frame::Kind::farewell:
      break_up(text("rank {} has left", frame.number), /*at_once=*/false);
      break;
    case Frame::Kind::loss:
      break_up(text("the process of rank {} is gone", frame.number), /*at_once=*/true);
      break;
  }
  heard_.notify_all();
}

void Member::send(const Frame& frame) {
  const std::scoped_lock lock(sending_);
  frame.send(line_.connection);
}

std::vector<std::string> Member::round(Topic topic, const std::string& own) {
  send({Frame::Kind::offer, static_cast<std::uint64_t>(topic), own});
  std::unique_lock lock(mutex_);
  heard_.wait(lock, [&] { return std::ssize(offers_) >= size || broken_; });
  if (std::ssize(offers_) < size) broken_->rethrow();
  std::vector<std::string> all;
  bool agreed = true;
  for (; std::ssize(all) < size; offers_.pop_front()) {
    agreed = agreed && offers_.front().number == static_cast<std::uint64_t>(topic);
    all.push_back(std::move(offers_.front().text));
  }
  if (!agreed) refuse("the ranks disagree: some called rebuild, and others gather");
  return all;
}

template <class Action>
auto Member::later(Action action) {
  const auto promise = std::make_shared<Promise<decltype(action())>>();
  rounds_.post([this, promise, action] {
    const ResolvingFor resolving(runtime_);
    promise->run(action);
  });
  return promise->future();
}

Future<std::vector<std::int64_t>> Member::gather(std::int64_t number) {
  return later([this, number] {
    std::vector<std::int64_t> numbers;
    for (const std::string& offer : round(Topic::numbers, std::to_string(number)))
      numbers.push_back(std::stoll(offer));
    return numbers;
  });
}

Future<void> Member::rebuild() {
  return later([this] { reconnect(); });
}

// All ranks see the same offers, and so make the same number of attempts.
void Member::reconnect() {
  for (int attempts = 1, failures = 0;; ++attempts) {
    const std::vector<std::string> offers = try_connecting();
    const std::string complaints = complaints_in(offers);
    if (complaints.empty()) return;
    if (std::ranges::none_of(
            offers, [](const std::string& offer) { return offer.starts_with(lost_worker); }))
      ++failures;
    if (failures == max_failed_attempts || attempts == max_attempts)
      raise(ErrorKind::unavailable, "the ranks could not connect in {} attempts: {}", attempts,
            complaints);
  }
}

// Gives the offers of its last round.
std::vector<std::string> Member::try_connecting() {
  abort("a rebuild began");
  drains(never, [] { return false; });
  // The other ranks wait in their round while this device cools down.
  if (const auto retry = runtime_.monitor().health().retry_time)
    nap_until([&] { return closing_ || runtime_.monitor().health().retry_time != retry; }, never);
  const std::uint64_t generation = runtime_.monitor().health().generation;
  const auto offer_of = [&](const std::function<std::string()>& work) {
    try {
      return done + work();
    } catch (const std::exception& error) {
      return text("{}rank {}: {}",
                  runtime_.monitor().health().generation > generation ? lost_worker : failed, rank,
                  error.what());
    }
  };
  const auto backend = static_cast<char>(runtime_.info().backend);
  std::vector<std::string> offers =
      round(Topic::addresses, offer_of([&] {
              submit(Connect::Phase::prepare, {address_holding(line_.host)}).get();
              return std::string(board().address.begin(), board().address.end()) + backend;
            }));
  if (!complaints_in(offers).empty()) return offers;
  std::vector<Address> addresses(size);
  for (int peer = 0; peer < size; ++peer) {
    if (offers[peer].back() != backend) {
      refuse(
          "the devices of a World must have one backend, but ranks {} and {} differ; "
          "local_device() names each process's GPU, also where each sees only its own",
          rank, peer);
    }
    offers[peer].copy(addresses[peer].data(), sizeof(Address), 1);
  }

  std::unique_lock lock(mutex_);
  ++epoch_;
  generation_ = generation;
  board().ended = ended_ >= epoch_ || broken_ ? 1 : 0;
  lock.unlock();
  return round(Topic::outcomes, offer_of([&] {
                 submit(Connect::Phase::join, addresses).get();
                 return "";
               }));
}

Future<void> Member::submit(Connect::Phase phase, std::vector<Address> addresses) {
  return runtime_.run(
      Connect{{phase, id, rank, size, line_.one_host, line_.secret},
              board_.view,
              phase == Connect::Phase::prepare ? std::nullopt : std::optional(token),
              std::move(addresses)});
}

}  // namespace outlive::detail
