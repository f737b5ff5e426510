#include "command/collective.hpp"

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

using namespace collective;  // NOLINT(google-build-using-namespace)

bool in_place(const Exchange& exchange) {
  const auto place = [](const View& view) {
    return std::pair(Internals::allocation(view).get(), Internals::offset(view));
  };
  return (exchange.opcode == Opcode::all_reduce || exchange.opcode == Opcode::reduce_to_root) &&
         exchange.to && place(*exchange.from) == place(*exchange.to);
}

// Checks commands, and turns them into exchanges.
class Lister {
 public:
  void add(const AllReduce& command) {
    begin(Opcode::all_reduce, command.world);
    require_sizes(command.from, 1, command.to, 1);
    reduce({opcode_, command.reduction, 0, command.from, command.to});
  }

  void add(const Broadcast& command) {
    begin(Opcode::broadcast, command.world);
    Exchange& added = exchanges_.emplace_back(Exchange{opcode_, {}, rank_at("root", command.root)});
    (command.root == seat_->rank ? added.from : added.to) = flat("data", command.data);
  }

  void add(const Reduce& command) {
    begin(Opcode::reduce_to_root, command.world);
    Exchange exchange{opcode_, command.reduction, rank_at("root", command.root),
                      flat("from", command.from)};
    if (command.root == seat_->rank)
      require_sizes(command.from, 1, exchange.to.emplace(command.to), 1);
    reduce(exchange);
  }

  void add(const AllGather& command) {
    begin(Opcode::all_gather, command.world);
    require_sizes(command.from, seat_->size, command.to, 1);
    exchanges_.push_back({opcode_, {}, 0, command.from, command.to});
  }

  void add(const ReduceScatter& command) {
    begin(Opcode::reduce_scatter, command.world);
    require_sizes(command.from, 1, command.to, seat_->size);
    reduce({opcode_, command.reduction, 0, command.from, command.to});
  }

  void add(const AllToAll& command) {
    begin(Opcode::all_to_all, command.world);
    require_same_dtype(command.from, command.to);
    const std::vector<View> sent = parts_of("from", command.from, command.from_counts);
    const std::vector<View> received = parts_of("to", command.to, command.to_counts);
    if (sent[seat_->rank].size() != received[seat_->rank].size())
      refuse("all_to_all: this rank sends itself {} elements, but expects {}",
             sent[seat_->rank].size(), received[seat_->rank].size());
    for (int peer = 0; peer < seat_->size; ++peer) {
      exchanges_.push_back({.opcode = Opcode::send, .peer = peer, .from = sent[peer]});
      exchanges_.push_back({.opcode = Opcode::receive, .peer = peer, .to = received[peer]});
    }
  }

  void add(const Send& command) {
    begin(Opcode::send, command.world);
    exchanges_.push_back({.opcode = opcode_,
                          .peer = rank_at("peer", command.peer),
                          .from = flat("from", command.from)});
  }

  void add(const Receive& command) {
    begin(Opcode::receive, command.world);
    exchanges_.push_back(
        {.opcode = opcode_, .peer = rank_at("peer", command.peer), .to = flat("to", command.to)});
  }

  void add(const Group& command) {
    if (command.commands.empty()) refuse("group: it has no commands");
    for (const auto& member : command.commands)
      std::visit([&](const auto& each) { add(each); }, member);
    opcode_ = Opcode::group;
  }

  void write(Program& program) const {
    require_own_messages_paired();
    Recorder recorder(program, opcode_);
    recorder.value(seat_->id);
    recorder.pointer("world", seat_->token, Access::update);
    for (const Exchange& exchange : exchanges_) {
      const bool shared = in_place(exchange);
      recorder.value(exchange.opcode);
      recorder.value(exchange.reduction);
      recorder.value(exchange.peer);
      recorder.value(shared);
      optional_operand(recorder, "from", exchange.from, shared ? Access::update : Access::read);
      if (!shared) optional_operand(recorder, "to", exchange.to, Access::write);
    }
    recorder.require_separate_outputs();
    recorder.commit();
  }

 private:
  std::string_view name() const { return row(opcode_).name; }

  void begin(Opcode opcode, const World& world) {
    opcode_ = opcode;
    if (seat_ != nullptr && seat_ != &seat_of(world))
      refuse("group: its commands are of different Worlds or ranks");
    seat_ = &seat_of(world);
  }

  int rank_at(const char* role, int rank) const {
    if (rank < 0 || rank >= seat_->size)
      refuse("{}: the {} is {}, but there are {} ranks", name(), role, rank, seat_->size);
    return rank;
  }

  View flat(const char* role, const View& view) const {
    if (!view.valid()) refuse("{}: {} refers to no memory", name(), role);
    if (!view.contiguous())
      refuse("{}: {} must be contiguous, but has the strides {}", name(), role, view.strides());
    return view.view({view.size()});
  }

  void require_same_dtype(const View& from, const View& to) const {
    if (flat("from", from).dtype() != flat("to", to).dtype())
      refuse("{}: from is {}, but to is {}", name(), from.dtype(), to.dtype());
  }

  void require_sizes(const View& from, std::int64_t times, const View& to,
                     std::int64_t to_times) const {
    require_same_dtype(from, to);
    if (from.size() * times != to.size() * to_times)
      refuse("{}: among {} ranks, the {} elements of from do not suit the {} of to", name(),
             seat_->size, from.size(), to.size());
  }

  void reduce(const Exchange& exchange) {
    if (exchange.reduction > Reduction::average)
      refuse("{}: {} is not a reduction", name(), static_cast<int>(exchange.reduction));
    require_dtype(Internals::allocation(seat_->token)->owner->info().backend, opcode_,
                  exchange.from->dtype());
    exchanges_.push_back(exchange);
  }

  std::vector<View> parts_of(const char* role, const View& view,
                             std::vector<std::int64_t> counts) const {
    const View all = flat(role, view);
    if (counts.empty()) counts.assign(seat_->size, all.size() / seat_->size);
    std::vector<View> parts;
    std::int64_t first = 0;
    for (const std::int64_t count : counts) {
      if (count < 0 || count > all.size() - first) break;
      parts.push_back(all.slice(0, first, first + count));
      first += count;
    }
    if (parts.size() != counts.size() || std::ssize(parts) != seat_->size || first != all.size())
      refuse("all_to_all: the {} elements of {} are not divided among exactly {} ranks", all.size(),
             role, seat_->size);
    return parts;
  }

  // Nobody else could end the wait.
  void require_own_messages_paired() const {
    std::array<std::vector<std::pair<DType, std::int64_t>>, 2> sides;
    for (const Exchange& each : exchanges_) {
      if ((each.opcode == Opcode::send || each.opcode == Opcode::receive) &&
          each.peer == seat_->rank)
        sides[each.from ? 0 : 1].emplace_back(each.any().dtype(), each.any().size());
    }
    if (sides[0] != sides[1])
      refuse("{}: what a rank sends itself, it must receive in the same group", name());
  }

  const Seat* seat_ = nullptr;
  Opcode opcode_{};
  std::vector<Exchange> exchanges_;
};

void record_listed(Program& program, const auto& command) {
  Lister lister;
  lister.add(command);
  lister.write(program);
}

}  // namespace

Seat& seat_of(const World& world) {
  if (!world.valid()) refuse("this World is empty: World::of and World::join make one");
  return *Internals::seat(world);
}

void record(Program& program, const AllReduce& command) { record_listed(program, command); }
void record(Program& program, const Broadcast& command) { record_listed(program, command); }
void record(Program& program, const Reduce& command) { record_listed(program, command); }
void record(Program& program, const AllGather& command) { record_listed(program, command); }
void record(Program& program, const ReduceScatter& command) { record_listed(program, command); }
void record(Program& program, const AllToAll& command) { record_listed(program, command); }
void record(Program& program, const Send& command) { record_listed(program, command); }
void record(Program& program, const Receive& command) { record_listed(program, command); }
void record(Program& program, const Group& command) { record_listed(program, command); }

WireCollective::WireCollective(Reader fields) : world(fields.read<std::uint64_t>()) {
  fields.read<std::int64_t>();  // The token.
  while (!fields.done()) {
    Exchange& exchange = exchanges.emplace_back();
    fields.value(exchange.opcode);
    fields.value(exchange.reduction);
    fields.value(exchange.peer);
    const bool shared = fields.read<bool>();
    optional_operand(fields, "from", exchange.from, Access::read);
    shared ? void(exchange.to = exchange.from)
           : optional_operand(fields, "to", exchange.to, Access::write);
  }
}

void record(Program& program, const Connect& command) {
  Recorder recorder(program, Opcode::connect);
  recorder.value(command.terms);
  recorder.operand("noticeboard", command.board, Access::update);
  optional_operand(recorder, "world", command.token, Access::write);
  recorder.append(command.addresses.data(), command.addresses.size() * sizeof(Address));
  recorder.commit();
}

Connect Connect::read(Reader fields) {
  Connect command{.terms = fields.read<Terms>()};
  fields.operand("noticeboard", command.board, Access::update);
  optional_operand(fields, "world", command.token, Access::write);
  while (!fields.done()) command.addresses.push_back(fields.read<Address>());
  return command;
}

}  // namespace outlive::detail
