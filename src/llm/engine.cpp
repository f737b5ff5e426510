#include <outlive/llm.hpp>

#include "llm/requests.hpp"
#include "llm/service.hpp"

namespace outlive::llm {

using detail::llm::Channel;
using detail::llm::SequencePointer;
using detail::llm::Service;

std::string_view to_string(Finish finish) {
  constexpr std::array<std::string_view, 3> names{"stop", "length", "cancelled"};
  return names.at(static_cast<std::size_t>(finish));
}

// The handles share an owner of their own, whose end cancels the request.
Stream::Stream(std::shared_ptr<Channel> channel, std::uint64_t seed) : seed_(seed) {
  Channel* const own = channel.get();
  channel_ = {own, [kept = std::move(channel)](Channel* /*own*/) {
                kept->finish(Finish::cancelled);
                kept->wake();
              }};
}

Future<Piece> Stream::next() const {
  if (!channel_) detail::refuse("this Stream has been moved from");
  return channel_->next();
}

Piece Stream::rest() const {
  Piece all;
  while (!all.finish) {
    Piece piece = next().get();
    std::ranges::move(piece.samples, std::back_inserter(all.samples));
    all.finish = piece.finish;
  }
  return all;
}

void Stream::cancel() const {
  if (!channel_) detail::refuse("this Stream has been moved from");
  channel_->finish(Finish::cancelled);
  channel_->wake();
}

std::string architecture_of(const std::filesystem::path& folder) {
  return detail::llm::type_of_model(folder);
}

Engine::Engine(const Device& device, const std::filesystem::path& folder,
               const EngineOptions& options)
    : service_(std::make_unique<Service>(device, folder, options, Service::Hooks())) {}

Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Service& Engine::service() const {
  if (!service_) detail::refuse("this Engine has been moved from");
  return *service_;
}

Stream Engine::submit(Request request) const {
  const SequencePointer sequence = detail::llm::sequence_for(std::move(request), info());
  service().accept(sequence);
  return {sequence->channel, *sequence->request.sampling.seed};
}

Stream Engine::replay(Request request, const std::vector<Token>& answer) const {
  const SequencePointer sequence = detail::llm::sequence_for(std::move(request), answer, info());
  service().accept(sequence);
  return {sequence->channel, *sequence->request.sampling.seed};
}

const EngineInfo& Engine::info() const { return service().info(); }
EngineStatistics Engine::statistics() const { return service().statistics(); }
std::optional<Error> Engine::failure() const { return service().failure(); }
void Engine::close() const { service().close(); }

}  // namespace outlive::llm
