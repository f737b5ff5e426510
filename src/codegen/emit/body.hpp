#pragma once

#include <map>
#include <set>

#include "codegen/fuse/fused.hpp"

namespace outlive::detail::codegen {

// Among `pointer_types`.
inline constexpr std::string_view tensor_map_type = "const hopper::TensorMap&";

// Memory that is brought into the L2 cache if the kernel starts early: the first
// `bytes` of each row, from `offset` bytes after one of the function's pointers.
struct Prefetch {
  std::size_t pointer = 0;
  std::int64_t bytes = 0;
  std::int64_t rows = 1;
  std::int64_t pitch = 0;
  std::int64_t offset = 0;

  bool operator==(const Prefetch&) const = default;
};

// One group, as a function of a block's number. It names no buffer, so like groups share it.
struct Function {
  std::string code{};  // From its parameters on.
  std::vector<std::string> pointer_types{};
  Extent blocks = 1;
  std::int64_t max_blocks = INT64_MAX;  // A launch has no more, so its blocks must take turns.
  std::int64_t threads = 1;
  std::int64_t shared_bytes = 0;
  std::string header{};  // In codegen/kernels, if it needs more than all kernels have.

  // If this is not 0, the kernel is tuned for so many blocks on each multiprocessor, and has its
  // launch to itself. Its shared memory is aligned to 1,024 bytes, and may be all that the card
  // has.
  std::int64_t resident = 0;
  std::int64_t cluster = 1;  // The blocks of a cluster.

  HostSymbols symbols{};  // It takes them after its pointers.
  std::vector<Prefetch> prefetches{};

  bool operator==(const Function&) const = default;
};

struct Part {
  // Boxes of a window on an array, for the copy engine. Their rows are swizzled.
  struct TensorMap {
    Window window;
    Shape box;
  };

  struct Pointer {
    Id node;
    bool read = false;
    bool written = false;
    std::optional<TensorMap> map{};  // The kernel takes this in place of an address.
  };

  Function function;
  std::vector<Pointer> pointers;
  std::string summary;
};

// In generated code.
std::string type_name(DType dtype);
std::string literal_of(const Tensor& element);

// Those that are not empty.
std::string joined(const std::vector<std::string>& parts, const char* between);

// Writes the statements of one function. A value is a name or a literal, and is computed once in
// each scope. The threads are the business of whoever calls it.
class Body {
 public:
  Body(const Fused& of, const Group& part, const Target& on);

  const Fused& fused;
  const Ir& ir;
  const Group& group;
  const Target& target;

  // Loads take up to so many neighbours at once, where those are aligned.
  std::int64_t lanes = 1;

  void line(const std::string& statement);
  void line_if(const std::string& condition, const std::string& statement);  // It may be empty.
  void open(const std::string& head);
  void close(const std::string& tail = "");
  std::string fresh(char prefix);
  std::string let(const std::string& type, const std::string& expression);

  std::string code(const Expr& expr);  // It takes an Extent too.
  Expr named(const Expr& expr);        // One that is never negative, as a variable.
  Expr variable(const std::string& expression, const Extent& extent);
  Expr loop(const Extent& extent);  // Opens it.

  // Code that says whether each is inside its extent; empty if they always are.
  std::string all_inside(std::initializer_list<std::pair<Expr, Extent>> places);

  std::string value(Id id, const Expr& at);
  std::string moved(Id id, const Expr& at);  // The same, for an op that tells NaNs apart.

  // The place that an element of `indices` names, or any place if that is out of range.
  Expr picked(const kind::Gather& where, Id indices, const Expr& at);

  // For a root that threads compute together: its value, wherever this group reads it.
  void bind(Id root, const std::string& name);
  void bind(Id root, std::function<std::string(const Expr& at)> value_at);

  // Has an element of an array come from `name` in this scope, and not from the array's memory.
  void provide(Id id, const Expr& at, std::string name);

  // What leaves a term unchanged, for `node`'s way of combining.
  static std::string identity(const Node& node);
  std::string combine(const Node& node, const std::string& a, const std::string& b);
  std::string pairwise(const Node& node, std::vector<std::string> terms);

  // The roots that are stored, of those for which `wanted` holds.
  std::vector<Id> stored(const std::function<bool(const Node&)>& wanted) const;
  std::string pointer(Id id, bool written);
  std::string tensor_map(Id id, bool written, Part::TensorMap map);  // A `hopper::TensorMap`.

  // Of an array that the plan is given. It fills in the pointer.
  void prefetch(Id id, Prefetch part);

  // From the element `at` on, unless `condition` is false.
  void store(Id root, const Expr& at, const std::vector<std::string>& values,
             const std::string& condition = "");

  // Those that have a value for each row. What comes after finds them computed.
  void store_row(const Expr& row, const std::string& condition = "");

  // Those that have a value for each element, at `count` neighbours. All loads come first, since
  // an update overwrites what it reads.
  void store_elements(const std::function<Expr(std::int64_t)>& at, std::int64_t count,
                      const std::function<std::string(std::int64_t)>& condition,
                      const std::function<void(std::int64_t)>& before = {});

  // The rounds of row reductions, each of which needs only earlier ones.
  std::vector<std::vector<Id>> rounds() const;

  const std::string& statements() const { return code_; }
  Part finish(Function geometry, const std::string& title) &&;

 private:
  struct Element;

  bool is_own(Id id) const;
  std::size_t pointer_number(Id id, bool written);
  void prefetch_small_arrays();
  std::string device_symbols_read();
  std::string load(Id id, const Expr& at);
  std::string compute(Id id, const Expr& at);
  std::string canonical(Id id, const std::string& name);

  std::string code_;
  std::vector<std::map<std::string, std::string>> scopes_{1};
  std::map<Id, std::function<std::string(const Expr&)>> bound_;
  std::vector<Part::Pointer> pointers_;
  std::vector<Prefetch> prefetches_;
  std::set<Id> computed_;
  std::int64_t reach_ = 0;
  int names_ = 0;
};

// The forms of a group.
Part gpu_sweep(Body body);
Part cpu_sweep(Body body);
Part gpu_product(Body body);
Part wgmma_product(Body body);
Part cpu_product(Body body);
Part merge_pass(Body body);
Part store_pass(Body body);
Part attention_pass(Body body);

}  // namespace outlive::detail::codegen
