#include "codegen/strided/loop_source.hpp"

#include <cctype>

#include <outlive/ops.hpp>

#include "autodiff/op.hpp"
#include "codegen/emit/body.hpp"
#include "codegen/own_source.hpp"
#include "codegen/strided/element_code.hpp"

namespace outlive::detail::codegen {
namespace {

using ElementValues = std::vector<ElementValue>;

// A GPU's thread loops over the lanes of a longer function, whose copies would compile slowly.
constexpr std::ptrdiff_t max_unrolled_statements = 100;

DType dtype_of_operand(const LoopOperand& operand) {
  if (const auto* view = std::get_if<View>(&operand)) return view->dtype();
  if (const auto* number = std::get_if<Scalar>(&operand)) return number->dtype();
  if (const auto* table = std::get_if<Table>(&operand)) return table->view.dtype();
  return DType::i64;
}

// One number, or the two parts of a complex one.
void add_parts(ElementValues& values, const ElementValue& whole) {
  if (whole.dtype != DType::complex64 && whole.dtype != DType::complex128)
    return values.push_back(whole);
  const DType real = whole.dtype == DType::complex64 ? DType::f32 : DType::f64;
  values.push_back({real, whole.code + ".real", whole.is_table});
  values.push_back({real, whole.code + ".imag", whole.is_table});
}

// The members of the struct `of`, which holds numbers like these.
ElementValues members_of(std::string_view of, ElementValues like) {
  for (std::size_t i = 0; i < like.size(); ++i) like[i].code = text("{}.n{}", of, i);
  return like;
}

std::string returning(const ElementValues& values) {
  std::vector<std::string> codes;
  for (const ElementValue& value : values) codes.push_back(value.code);
  return text("  return {{{}}};\n", joined(codes, ", "));
}

bool has_wide(const ElementValues& values) {
  return std::ranges::any_of(values, [](const auto& each) { return size_of(each.dtype) == 8; });
}

// Writes the members of `F`, and the parameters and the arguments that go with them.
class LoopWriter {
 public:
  explicit LoopWriter(const std::string& name) { code_.name = name; }

  // These two define a struct of streams, and return the numbers in the struct `in` or `out`. A
  // result that is not stored has no code.
  ElementValues operands(const char* title, std::span<const LoopOperand> operands) {
    constexpr std::array kinds{"Input", "Number", "Counter", "Table"};
    ElementValues values;
    for (const LoopOperand& operand : operands) {
      const bool is_table = std::holds_alternative<Table>(operand);
      const bool in_memory = is_table || std::holds_alternative<View>(operand);
      const DType dtype = dtype_of_operand(operand);
      const std::string name =
          stream(kinds.at(operand.index()), dtype, in_memory ? "const " : nullptr);
      add_parts(values,
                {dtype, "in." + name + (is_table ? ".read({}, {}, lane)" : "[lane]"), is_table});
    }
    end_streams(title);
    return values;
  }

  ElementValues results(const char* title, std::span<const View> results) {
    ElementValues values;
    for (const View& result : results) {
      const DType dtype = result.dtype();
      add_parts(
          values,
          {dtype, is_stored(result) ? text("out.{}[lane]", stream("Output", dtype, "")) : ""});
    }
    end_streams(title);
    return values;
  }

  // A struct of numbers, and for the CPU one with an array for each of them.
  void numbers(const char* title, const ElementValues& like) {
    std::string members;
    std::string arrays;
    std::string gets;
    std::string sets;
    for (std::size_t i = 0; i < like.size(); ++i) {
      members += text(" {} n{};", type_name(like[i].dtype), i);
      arrays += text(" {} n{}[loops::cpu_piece];", type_name(like[i].dtype), i);
      gets += text("n{}[i], ", i);
      sets += text(" n{0}[i] = from.n{0};", i);
    }
    code_.definitions += text(
        "struct alignas(alignof({5})) {0} {{{1} }};\n"
        "struct alignas(64) {0}Arrays {{\n {2}\n"
        "  INLINE {0} get(int i) const {{ return {{{3}}}; }}\n"
        "  INLINE void set(int i, const {0}& from) {{{4} }}\n}};\n",
        title, members, arrays, gets, sets, has_wide(like) ? "u64" : "u32");
  }

  void function(const char* head, const std::string& statements) {
    code_.definitions += text("static INLINE {} {{\n{}}}\n", head, statements);
  }

  // The code of `function`, which also stores its results in `targets`, in their dtypes.
  ElementCode storing(const ElementFunction& function, const ElementValues& arguments,
                      const ElementValues& targets) const {
    std::size_t count = 0;
    const auto with_casts = [&](std::span<const Value> given) {
      std::vector<Value> values = function(given);
      count = values.size();
      if (count < targets.size())
        refuse("{}: it returns {} numbers for {} results", code_.name, count, targets.size());
      for (std::size_t i = 0; i < targets.size(); ++i)
        values.push_back(targets[i].code.empty() ? values[i] : cast(values[i], targets[i].dtype));
      return values;
    };
    ElementCode code = element_code(with_casts, arguments, /*stored=*/true);
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (targets[i].code.empty()) continue;
      code.statements += text("  {} = {};\n", targets[i].code, code.results[count + i].code);
    }
    code.results.erase(code.results.begin() + static_cast<std::ptrdiff_t>(count),
                       code.results.end());
    return code;
  }

  void applying(const char* head, const std::string& statements) {
    function(head, statements);
    constant("is_long", std::ranges::count(statements, '\n') > max_unrolled_statements);
  }

  void constant(const char* name, bool value) {
    code_.definitions += text("static constexpr bool {} = {};\n", name, value);
  }

  std::string pointer(const char* qualifier) {
    std::string name = text("p{}", pointers_++);
    code_.parameters += text(", {}void* {}", qualifier, name);
    return name;
  }

  LoopCode finish(const char* loop, const std::string& more_arguments = "") && {
    code_.call = text("{}<F>(task{}{});", loop, arguments_, more_arguments);
    return std::move(code_);
  }

 private:
  // `qualifier` is that of its pointer, or null if it has none.
  std::string stream(const char* kind, DType dtype, const char* qualifier) {
    const std::size_t slot = code_.slots++;
    const std::string type = type_name(dtype);
    members_ += text("  {}<{}, {}> s{};\n", kind, type, slot, slot);
    visits_ += text(" visit(s{});", slot);
    initializers_.push_back(qualifier == nullptr ? "{}"
                                                 : text("{{static_cast<{}{}*>({})}}", qualifier,
                                                        type, pointer(qualifier)));
    return text("s{}", slot);
  }

  void end_streams(const char* title) {
    code_.definitions +=
        text("struct {} {{\n{}  INLINE void each(const auto& visit) {{{} }}\n}};\n", title,
             std::exchange(members_, {}), std::exchange(visits_, {}));
    arguments_ += text(", {{{}}}", joined(std::exchange(initializers_, {}), ", "));
  }

  LoopCode code_;
  std::string arguments_;
  std::size_t pointers_ = 0;

  // Of the struct of streams that is being written.
  std::string members_;
  std::string visits_;
  std::vector<std::string> initializers_;
};

// For profiles. The rest of a name is left out, so that equal functions share the disk cache.
std::string leading_identifier(std::string_view name) {
  std::string identifier = "loop_";
  for (const char each : name) {
    if (std::isalnum(static_cast<unsigned char>(each)) == 0 && each != '_') break;
    identifier += each;
  }
  return identifier;
}

// About 64 bytes, all of which a thread holds in registers, of the operands that `term` reads. With
// `apply` a team waits for its row's result, so there it pays to take twice that and halve the
// team.
int term_lanes_for(const ReductionArrays& arrays, const std::vector<bool>& term_reads) {
  std::size_t bytes = 0;
  for (std::size_t slot = 0; slot < arrays.operands.size(); ++slot) {
    const auto* view = std::get_if<View>(&arrays.operands[slot]);
    if (view != nullptr && term_reads[slot]) bytes += size_of(view->dtype());
  }
  if (!arrays.applied.empty()) bytes /= 2;
  return bytes <= 2 ? 32 : bytes <= 4 ? 16 : 8;
}

// The loop that a kernel's functions are put into.
struct Skeleton {
  std::string macros;
  const char* header;
  const char* task;
  const char* most_threads;
};

jit::Source source_of(const LoopCode& loop, const Skeleton& skeleton, Backend backend,
                      bool cuda_functions) {
  const std::string kernel = leading_identifier(loop.name);
  // As in `repeatable`, a NaN may then be any NaN.
  const char* any_nan =
      cuda_functions ? "static INLINE auto canonical(auto x) { return x; }\n" : "";
  std::string code = text(
      "{}#include \"codegen/kernels/{}.cuh\"\n\nnamespace outlive::generated {{\n\n"
      "using Task = loops::{}<{}>;\n\nstruct F {{\nusing I = i64;\nusing U = u64;\n{}{}}};\n\n"
      "__global__ void __launch_bounds__({})\n"
      "{}(const __grid_constant__ Task task{}) {{\n  {}\n}}\n\n}}\n",
      skeleton.macros, skeleton.header, skeleton.task, loop.slots, any_nan, loop.definitions,
      skeleton.most_threads, kernel, loop.parameters, loop.call);
  jit::Source made = generated_source(backend, std::move(code), "outlive::generated::" + kernel);
  if (backend == Backend::cuda) {
    // NVRTC takes a generic lambda for a function of the host, unless it is told otherwise.
    made.options.insert(made.options.end(), {text("-DOUTLIVE_NUMERICS={:d}", cuda_functions), "-w",
                                             "--minimal", "-default-device"});
  }
  return made;
}

}  // namespace

int stored_lanes_for(std::span<const View> results) {
  return std::ranges::any_of(results, [](const View& x) { return size_of(x.dtype()) > 4; }) ? 4 : 8;
}

jit::Source LoopCode::source(Backend backend, bool cuda_functions) const {
  const bool on_gpu = backend == Backend::cuda;
  const std::string widths =
      text("#define OUTLIVE_LANES {}\n#define OUTLIVE_STORED_LANES {}\n", lanes, stored_lanes);
  return source_of(
      *this,
      {on_gpu ? widths : "", on_gpu ? "gpu_loops" : "cpu_loops", "Task", "loops::max_gpu_threads"},
      backend, on_gpu && cuda_functions);
}

jit::Source LoopCode::tiled_source(const std::string& form, bool cuda_functions) const {
  int gathers = 1;
  for (std::size_t at = 0; (at = definitions.find(".read(", at + 1)) != std::string::npos;)
    ++gathers;
  const std::string macros = text("{}#define OUTLIVE_GATHERS {}\n", form, gathers);
  return source_of(*this, {macros, "gpu_tiles", "TiledTask", "block_threads"}, Backend::cuda,
                   cuda_functions);
}

LoopCode map_code(const Map& what, std::span<const LoopOperand> operands,
                  std::span<const View> results) {
  LoopWriter writer(what.name);
  const ElementValues in = writer.operands("Operands", operands);
  const ElementValues out = writer.results("Results", results);
  writer.applying("void apply(const Operands& in, Results& out, int lane)",
                  writer.storing(what.function, in, out).statements);
  LoopCode code = std::move(writer).finish("map");
  code.lanes = code.stored_lanes = stored_lanes_for(results);
  return code;
}

LoopCode reduction_code(const Reduction& what, const ReductionArrays& arrays) {
  LoopWriter writer(what.name);
  const ElementValues in = writer.operands("Operands", arrays.operands);
  const ElementValues finish_in = writer.operands("FinishOperands", arrays.finish_operands);
  const ElementValues out = writer.results("Results", arrays.results);
  const ElementValues applied = writer.results("Applied", arrays.applied);

  const ElementCode term = element_code(what.term, in, /*stored=*/false);
  const ElementValues& state = term.results;
  writer.numbers("State", state);
  writer.function("State term(const Operands& in, int lane)", term.statements + returning(state));

  const ElementCode combine = element_code(
      what.combine, chained(members_of("a", state), members_of("b", state)), /*stored=*/false);
  if (!std::ranges::equal(combine.results, state, {}, &ElementValue::dtype, &ElementValue::dtype))
    refuse("{}: two states must combine to one with the same dtypes", what.name);
  writer.function("State combine(const State& a, const State& b)",
                  combine.statements + returning(combine.results));

  ElementValues whole = members_of("state", state);
  for (ElementValue& number : whole) {
    if (is_float(number.dtype)) number.code = text("canonical({})", number.code);
  }
  const ElementCode finish = writer.storing(what.finish, chained(whole, finish_in), out);
  writer.numbers("Finished", finish.results);
  writer.function(
      "Finished finish(const State& state, const FinishOperands& in, Results& out, int lane)",
      finish.statements + returning(finish.results));

  writer.constant("applies", !arrays.applied.empty());
  if (!arrays.applied.empty()) {
    const ElementValues arguments = chained(members_of("finished", finish.results), in);
    writer.applying(
        "void apply(const Finished& finished, const Operands& in, Applied& out, int lane)",
        writer.storing(what.apply, arguments, applied).statements);
  }

  const std::string from = writer.pointer("const ");
  const std::string to = writer.pointer("");
  LoopCode code = std::move(writer).finish("reduce", text(", {}, {}", from, to));
  for (std::size_t slot = 0; slot < arrays.operands.size(); ++slot)
    code.term_reads.push_back(term.statements.find(text("in.s{}[", slot)) != std::string::npos);
  code.lanes = term_lanes_for(arrays, code.term_reads);
  code.state_bytes = std::ssize(state) * (has_wide(state) ? 8 : 4);
  code.stored_lanes = stored_lanes_for(arrays.applied);
  code.state_numbers = state.size();
  code.finished_numbers = finish.results.size();
  return code;
}

void append_signature(std::string& name, std::span<const LoopOperand> operands) {
  name += '|';
  for (const LoopOperand& operand : operands) {
    name += static_cast<char>('0' + operand.index());
    name += static_cast<char>('a' + static_cast<int>(dtype_of_operand(operand)));
  }
}

void append_signature(std::string& name, std::span<const View> results) {
  name += '|';
  for (const View& result : results)
    name += is_stored(result) ? static_cast<char>('a' + static_cast<int>(result.dtype())) : '-';
}

}  // namespace outlive::detail::codegen
