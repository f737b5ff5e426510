#include "worker/graph/parts.hpp"

namespace outlive::detail {
namespace {

using Point = Capture::Point;

class Transcriber {
 public:
  Transcriber(Capture& capture, Libraries& libraries) : capture_(capture), libraries_(libraries) {}

  // Adds the steps from `next` up to `end`, and leaves `next` at one that throws. Edges from
  // earlier steps are dropped, since those have run in earlier parts.
  Point add_all(Point after, std::span<const Step> steps, const Order& order, std::size_t& next,
                std::size_t end) {
    const std::size_t first = next;
    std::vector<Point> ends;
    std::vector<bool> followed(end - first);
    for (; next < end; ++next) {
      std::vector<Point> before;
      for (const std::uint32_t earlier : order[next]) {
        if (earlier < first) continue;
        before.push_back(ends[earlier - first]);
        followed[earlier - first] = true;
      }
      ends.push_back(add(before.empty() ? after : capture_.join(before), steps[next]));
    }
    std::vector<Point> last;
    for (std::size_t i = 0; i < ends.size(); ++i) {
      if (!followed[i]) last.push_back(ends[i]);
    }
    return last.empty() ? after : capture_.join(last);
  }

 private:
  Point add(Point after, const Step& step) {
    if (!is_compound(step.opcode)) {
      return capture_.add(after, row(step.opcode).library, [&](const Call& call) {
        libraries_.issue(step.opcode, step.fields(), call);
      });
    }
    if (step.opcode == Opcode::graph) {
      const WireGraph graph(step.fields());
      const std::vector<Step> steps = steps_of(graph.commands);
      std::size_t next = 0;
      return add_all(after, steps, graph.order(), next, steps.size());
    }
    const WireConditional conditional(step.fields());
    std::vector<Capture::Body> bodies;
    for (const Step& body : steps_of(conditional.bodies)) {
      bodies.emplace_back([this, body](Point entry) { return add(entry, body); });
    }
    return step.opcode == Opcode::graph_if
               ? capture_.add_if(after, conditional.condition, bodies)
               : capture_.add_while(after, conditional.condition, conditional.max_turns,
                                    bodies.front());
  }

  Capture& capture_;
  Libraries& libraries_;
};

}  // namespace

std::vector<Part> capture_parts(Capturer& capturer, Libraries& libraries,
                                std::span<const Step> steps, const Order& order,
                                std::size_t max_workspace) {
  std::vector<Part> parts;
  std::vector<bool> left_out(steps.size());
  for (std::size_t first = 0; first < steps.size();) {
    if (left_out[first]) {
      parts.push_back({nullptr, steps[first++]});
      continue;
    }
    std::size_t end = first;
    while (end < steps.size() && !left_out[end]) ++end;
    std::size_t next = first;
    try {
      const std::unique_ptr<Capture> capture = capturer.begin(max_workspace);
      Transcriber(*capture, libraries).add_all(Capture::start, steps, order, next, end);
      parts.push_back({capture->finish(), {}});
      first = end;
    } catch (const std::exception&) {
      if (next < end) {
        left_out[next] = true;
        continue;
      }
      // The whole was refused. The body of a conditional may hold only some kinds of work.
      const auto compound = [&](std::size_t i) { return is_compound(steps[i].opcode); };
      bool any = false;
      for (std::size_t i = first; i < end; ++i) any = any || compound(i);
      for (std::size_t i = first; i < end; ++i) left_out[i] = !any || compound(i);
    }
  }
  return parts;
}

}  // namespace outlive::detail
