#include "service/world/hub.hpp"

#include <algorithm>

#include "actor/actor.hpp"

namespace outlive::detail {
namespace {

constexpr std::size_t max_text = 4096;

struct Head {
  std::uint32_t kind;
  std::uint32_t size;
  std::uint64_t number;
};

}  // namespace

bool Frame::send(const File& connection) const {
  const Head head{static_cast<std::uint32_t>(kind),
                  static_cast<std::uint32_t>(std::min(text.size(), max_text)), number};
  const std::string whole =
      std::string(reinterpret_cast<const char*>(&head), sizeof head).append(text, 0, head.size);
  return send_all(connection, std::as_bytes(std::span(whole)));
}

std::optional<Frame> Frame::receive(const File& connection) {
  Head head{};
  if (!receive_all(connection, std::as_writable_bytes(std::span(&head, 1))) || head.size > max_text)
    return std::nullopt;
  Frame frame{static_cast<Frame::Kind>(head.kind), head.number, std::string(head.size, 0)};
  if (!receive_all(connection, std::as_writable_bytes(std::span(frame.text)))) return std::nullopt;
  return frame;
}

Hub::Hub(std::vector<File> ranks) : ranks_(std::move(ranks)), offers_(ranks_.size()) {
  for (std::size_t rank = 0; rank < ranks_.size(); ++rank)
    threads_.emplace_back([this, rank] { serve(rank); });
}

Hub::~Hub() {
  const std::scoped_lock lock(mutex_);
  closing_ = true;
  tell_all({Frame::Kind::farewell});
  for (const File& rank : ranks_) hang_up(rank);
}

void Hub::tell_all(const Frame& frame) const {
  for (const File& rank : ranks_) frame.send(rank);
}

void Hub::serve(std::size_t rank) {
  name_this_thread("outlive-hub");
  for (;;) {
    const std::optional<Frame> frame = Frame::receive(ranks_[rank]);
    const std::scoped_lock lock(mutex_);
    if (closing_) return;
    if (!frame) return tell_all({Frame::Kind::loss, rank});
    if (frame->kind == Frame::Kind::farewell) return tell_all({frame->kind, rank});
    if (frame->kind == Frame::Kind::end) {
      if (frame->number > ended_) tell_all(*frame);
      ended_ = std::max(ended_, frame->number);
      continue;
    }
    offers_[rank] = frame;
    if (std::ranges::all_of(offers_, [](const auto& offer) { return offer.has_value(); })) {
      for (auto& offer : offers_) tell_all(*std::exchange(offer, std::nullopt));
    }
  }
}

}  // namespace outlive::detail
