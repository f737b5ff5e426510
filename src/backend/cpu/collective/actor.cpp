// Each rank reduces one part, in the order of the ranks. So all get the same bits, on every run.

#include <map>

#include "backend/cpu/collective/mesh.hpp"
#include "backend/cpu/libraries.hpp"
#include "backend/cpu/stream.hpp"

namespace outlive::detail::cpu {
namespace {

using collective::Reduction;
using Bytes = std::span<std::byte>;

Bytes bytes_of(const View& view) {
  return {reinterpret_cast<std::byte*>(address(view)), view.size() * size_of(view.dtype())};
}

template <class T>
T combined(Reduction reduction, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  switch (reduction) {
    case Reduction::product:
      return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
    case Reduction::max: return std::max(a, b);
    case Reduction::min: return std::min(a, b);
    default: return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  }
}

// Of `terms` [ranks, count].
template <class T>
void reduce_as(Reduction reduction, const View& terms, const View& to) {
  Dense<T> all = dense_copy<T>(terms);
  const std::int64_t count = to.size();
  const std::int64_t ranks = terms.shape()[0];
  for (std::int64_t rank = 1; rank < ranks; ++rank) {
    for (std::int64_t i = 0; i < count; ++i)
      all.values[i] = combined(reduction, all.values[i], all.values[rank * count + i]);
  }
  using Wide =
      std::conditional_t<std::is_integral_v<T>,
                         std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>, T>;
  for (std::int64_t i = 0; reduction == Reduction::average && i < count; ++i)
    all.values[i] = static_cast<T>(all.values[i] / static_cast<Wide>(ranks));
  cast_now(view_at(all.values.data(), dtype_of<T>, {count}), to);
}

void reduce(Reduction reduction, const View& terms, const View& to) {
  switch (to.dtype()) {
    case DType::f64: return reduce_as<double>(reduction, terms, to);
    case DType::i8: return reduce_as<std::int8_t>(reduction, terms, to);
    case DType::u8: return reduce_as<std::uint8_t>(reduction, terms, to);
    case DType::i32: return reduce_as<std::int32_t>(reduction, terms, to);
    case DType::u32: return reduce_as<std::uint32_t>(reduction, terms, to);
    case DType::i64: return reduce_as<std::int64_t>(reduction, terms, to);
    case DType::u64: return reduce_as<std::uint64_t>(reduction, terms, to);
    default: return reduce_as<float>(reduction, terms, to);
  }
}

// One exchange that all ranks take part in.
class Round {
 public:
  Round(Mesh& mesh, const Exchange& exchange)
      : mesh_(mesh),
        exchange_(exchange),
        header_{exchange.any().size(), exchange.peer, exchange.opcode, exchange.any().dtype(),
                exchange.reduction} {}

  void run() {
    const auto& [opcode, reduction, root, from, to] = exchange_;
    if (opcode == Opcode::broadcast) {
      return move(
          [&](int peer) {
            return peer == exchange_.peer ? Bytes()
                   : exchange_.from       ? bytes_of(*exchange_.from)
                                          : Bytes();
          },
          [&](int peer) {
            return peer == exchange_.peer && exchange_.to ? bytes_of(*exchange_.to) : Bytes();
          });
    }
    if (opcode == Opcode::all_gather) return gather(bytes_of(*from), /*by_all=*/true);

    const std::size_t size = part(bytes_of(*from), mesh_.rank()).size();
    const auto count = static_cast<std::int64_t>(size / size_of(header_.dtype));
    std::vector<std::byte> terms(size * mesh_.size());
    std::vector<std::byte> own(size);
    move([&](int peer) { return part(bytes_of(*exchange_.from), peer); },
         [&](int peer) { return Bytes(terms).subspan(peer * size, size); });
    const bool scatters = opcode == Opcode::reduce_scatter;
    if (count > 0) {
      reduce(reduction, view_at(terms.data(), header_.dtype, {mesh_.size(), count}),
             view_at(scatters ? bytes_of(*to).data() : own.data(), header_.dtype, {count}));
    }
    if (!scatters) gather(own, opcode == Opcode::all_reduce);
  }

 private:
  Bytes part(Bytes whole, int rank) const {
    const std::size_t size = size_of(header_.dtype);
    const auto start = [&](std::size_t of) {
      return whole.size() / size * of / mesh_.size() * size;
    };
    return whole.subspan(start(rank), start(rank + 1) - start(rank));
  }

  void gather(Bytes own, bool by_all) {
    move([&](int peer) { return by_all || peer == exchange_.peer ? own : Bytes(); },
         [&](int peer) { return exchange_.to ? part(bytes_of(*exchange_.to), peer) : Bytes(); });
  }

  // Every pair trades a header, so that each rank sees a disagreement.
  void move(const std::function<Bytes(int)>& to_peer, const std::function<Bytes(int)>& from_peer) {
    std::vector<Mesh::Message> sends;
    std::vector<Mesh::Message> receives;
    for (int peer = 0; peer < mesh_.size(); ++peer) {
      sends.push_back({peer, header_, to_peer(peer)});
      receives.push_back({peer, header_, from_peer(peer)});
    }
    mesh_.move(sends, receives);
  }

  Mesh& mesh_;
  const Exchange& exchange_;
  Mesh::Header header_;
};

void run(Mesh& mesh, std::span<const Exchange> exchanges) {
  std::vector<Mesh::Message> sends;
  std::vector<Mesh::Message> receives;
  for (const Exchange& each : exchanges) {
    if (each.opcode != Opcode::send && each.opcode != Opcode::receive) continue;
    (each.from ? sends : receives)
        .push_back({each.peer,
                    {each.any().size(), 0, Opcode::send, each.any().dtype()},
                    bytes_of(each.any())});
  }
  mesh.move(sends, receives);
  for (const Exchange& each : exchanges) {
    if (each.opcode != Opcode::send && each.opcode != Opcode::receive) Round(mesh, each).run();
  }
}

// The token keeps the commands of one World from running at once.
struct Membership {
  std::optional<Listener> listener;
  std::optional<Mesh> mesh;

  void connect(const Connect& command) {
    mesh.reset();
    if (command.terms.phase == Connect::Phase::join) {
      if (!listener) throw epoch_ended.error(0, 1);  // Another worker prepared.
      mesh.emplace(command, *listener);
    }
    listener.reset();
    if (command.terms.phase != Connect::Phase::prepare) return;
    Address& address = command.noticeboard().address = {};
    listener.emplace(command.addresses.at(0).data())
        .address()
        .copy(address.data(), address.size() - 1);
  }

  void exchange(const WireCollective& command) try {
    if (!mesh) throw epoch_ended.error(0, 1);
    run(*mesh, command.exchanges);
  } catch (...) {
    mesh.reset();  // Its streams of bytes are out of step.
    throw;
  }
};

class CollectiveActor final : public LibraryActor {
 public:
  void issue(Opcode opcode, Reader fields, const Call& call) override {
    if (opcode == Opcode::connect) {
      const Connect command = Connect::read(fields);
      ThreadStream::run(
          call, [world = membership(command.terms.world), command] { world->connect(command); });
      if (command.terms.phase == Connect::Phase::leave) worlds_.erase(command.terms.world);
    } else {
      const WireCollective command(fields);
      ThreadStream::run(call, [world = membership(command.world), command, report = call.report] {
        // Other ranks must not get what a failed command of this job has left behind.
        if (!report.failed()) world->exchange(command);
      });
    }
  }

 private:
  std::shared_ptr<Membership> membership(std::uint64_t world) {
    auto& found = worlds_[world];
    return found ? found : found = std::make_shared<Membership>();
  }

  std::map<std::uint64_t, std::shared_ptr<Membership>> worlds_;
};

}  // namespace

std::unique_ptr<LibraryActor> start_collective() { return std::make_unique<CollectiveActor>(); }

}  // namespace outlive::detail::cpu
