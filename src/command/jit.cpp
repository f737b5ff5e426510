#include "command/jit.hpp"

#include <outlive/jit.hpp>

#include "command/recorder.hpp"
#include "command/signature.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

using Kind = TypeFacts::Kind;

// The dtype with the same representation, if there is one.
std::optional<DType> dtype_for(const TypeFacts& type) {
  const auto by_size = [&](std::optional<DType> one, DType four, DType eight) {
    return type.size == 1   ? one
           : type.size == 4 ? four
           : type.size == 8 ? eight
                            : std::optional<DType>();
  };
  switch (type.kind) {
    case Kind::signed_integer: return by_size(DType::i8, DType::i32, DType::i64);
    case Kind::unsigned_integer: return by_size(DType::u8, DType::u32, DType::u64);
    case Kind::real: return by_size(std::nullopt, DType::f32, DType::f64);
    case Kind::boolean: return DType::boolean;
    case Kind::other: break;
  }
  return std::nullopt;
}

// CUDA's limits, on both backends, so that a program that runs on one runs on the other.
std::array<std::uint32_t, 3> checked(const CompiledKernel& kernel, const char* what, jit::Dim3 size,
                                     std::int64_t least, jit::Dim3 most) {
  if (std::min({size.x, size.y, size.z}) < least || size.x > most.x || size.y > most.y ||
      size.z > most.z) {
    refuse("launch of {}: the {} {} must have extents from {} to {}", kernel.name, what,
           Shape{size.x, size.y, size.z}, least, Shape{most.x, most.y, most.z});
  }
  return {static_cast<std::uint32_t>(size.x), static_cast<std::uint32_t>(size.y),
          static_cast<std::uint32_t>(size.z)};
}

// Checks arguments against parameters, and packs them.
class Packer {
 public:
  Packer(Recorder& recorder, const CompiledKernel& kernel) : recorder_(recorder), kernel_(kernel) {}

  void add(const Parameter& parameter, const jit::Argument& argument) {
    parameter_ = &parameter;
    const std::size_t alignment = parameter.is_pointer ? sizeof(void*) : parameter.type.alignment;
    for (; size_ % alignment != 0; ++size_) recorder_.value(std::byte{});
    std::visit([&](const auto& value) { pack(value); }, Internals::value(argument));
    size_ += parameter.is_pointer ? sizeof(void*) : parameter.type.size;
  }

 private:
  [[noreturn]] void mismatch(const std::string& given) const {
    std::string wanted = parameter_->type.name();
    if (parameter_->is_pointer) {
      wanted = parameter_->type.kind == Kind::other ? "a view" : "a view of " + wanted;
    }
    refuse("launch of {}: {} takes {}, but was given {}", kernel_.name, parameter_->title, wanted,
           given);
  }

  void pack(const Internals::PointerArgument& pointer) {
    const View& view = pointer.view;
    const TypeFacts& target = parameter_->type;
    if (!parameter_->is_pointer) mismatch("a view");
    // Types with no dtype, such as float4, __half and void, are the kernel's own business.
    if (view.valid() && dtype_for(target).value_or(view.dtype()) != view.dtype()) {
      mismatch(text("a view of {}", view.dtype()));
    }
    if (Internals::offset(view) % target.alignment != 0) {
      refuse("launch of {}: {} must be aligned to {} bytes, but the view starts at byte {}",
             kernel_.name, parameter_->title, target.alignment, Internals::offset(view));
    }
    Access access = parameter_->points_to_const || view.sealed() ? Access::read : Access::update;
    if (pointer.use == Internals::PointerUse::in) access = Access::read;
    if (pointer.use == Internals::PointerUse::out) {
      if (parameter_->points_to_const) {
        refuse("launch of {}: {} points to const, but was given as out()", kernel_.name,
               parameter_->title);
      }
      access = Access::write;
    }
    recorder_.pointer(parameter_->title.c_str(), view, access);
  }

  void pack(std::nullptr_t) {
    if (!parameter_->is_pointer) mismatch("nullptr");
    recorder_.value(std::uint64_t{0});
  }

  void pack(const Scalar& number) {
    const TypeFacts& type = parameter_->type;
    const bool wants_integer =
        type.kind == Kind::signed_integer || type.kind == Kind::unsigned_integer;
    if (parameter_->is_pointer) mismatch(text("a number ({})", number.dtype()));
    if (wants_integer && integer_dtypes.contains(number.dtype())) return pack_integer(number);
    // Half and complex numbers are classes to the compiler.
    const bool is_class = element_size(number.dtype()) == type.size && type.kind == Kind::other &&
                          !builtin_dtypes.contains(number.dtype()) &&
                          !integer_dtypes.contains(number.dtype());
    if (dtype_for(type) != number.dtype() && !is_class) mismatch(text("{}", number.dtype()));
    std::array<std::byte, 16> bytes{};
    Internals::store(number, number.dtype(), bytes.data());
    recorder_.append(bytes.data(), type.size);
  }

  void pack_integer(const Scalar& number) {
    const TypeFacts& type = parameter_->type;
    const auto bits = number.as<std::uint64_t>();
    const bool negative = number.dtype() != DType::u64 && number.as<std::int64_t>() < 0;
    const bool is_signed = type.kind == Kind::signed_integer;
    const std::uint64_t max = ~std::uint64_t{0} >> (64 - 8 * type.size + (is_signed ? 1 : 0));
    if (negative ? !is_signed || ~bits > max : bits > max) {
      mismatch(negative ? text("{}", number.as<std::int64_t>()) : text("{}", bits));
    }
    recorder_.append(&bits, type.size);  // Its low bytes: hosts of CUDA are little-endian.
  }

  void pack(const std::vector<std::byte>& bytes) {
    if (parameter_->is_pointer || bytes.size() != parameter_->type.size) {
      mismatch(text("a value of {} bytes", bytes.size()));
    }
    recorder_.append(bytes.data(), bytes.size());
  }

  static constexpr DTypeSet builtin_dtypes{DType::f64, DType::f32, DType::boolean};

  Recorder& recorder_;
  const CompiledKernel& kernel_;
  const Parameter* parameter_ = nullptr;
  std::size_t size_ = 0;
};

const std::shared_ptr<const CompiledKernel>& compiled(const jit::Kernel& kernel) {
  if (!kernel.valid()) refuse("this Kernel is empty: Device::compile makes one");
  return Internals::compiled(kernel);
}

}  // namespace

std::string TypeFacts::name() const {
  switch (kind) {
    case Kind::signed_integer: return text("i{}", 8 * size);
    case Kind::unsigned_integer: return text("u{}", 8 * size);
    case Kind::real: return text("f{}", 8 * size);
    case Kind::boolean: return "bool";
    case Kind::other: break;
  }
  return text("a class of {} bytes", size);
}

void record(Program& program, const jit::Launch& command) {
  const CompiledKernel& kernel = *compiled(command.kernel);
  const std::size_t given = command.arguments.size();
  const std::size_t wanted = kernel.parameters.size();
  if (given != wanted) {
    refuse("launch of {}: it takes {} arguments, but was given {}{}", kernel.name, wanted, given,
           given < wanted ? text(": {} is missing", kernel.parameters[given].title) : "");
  }
  const PackedLaunch packed{
      .kernel = kernel.version,
      .grid = checked(kernel, "grid", command.grid, 0, {INT32_MAX, 65535, 65535}),
      .block = checked(kernel, "block", command.block, 1, {1024, 1024, 64}),
      .shared_bytes = static_cast<std::uint32_t>(command.shared_bytes),
      .arguments = {}};
  if (const auto threads = command.block.x * command.block.y * command.block.z; threads > 1024) {
    refuse("launch of {}: a block has at most 1024 threads, not {}", kernel.name, threads);
  }
  if (command.shared_bytes < 0 || command.shared_bytes > INT32_MAX) {
    refuse("launch of {}: {} is not a size of shared memory", kernel.name,
           std::int64_t{command.shared_bytes});
  }

  Recorder recorder(program, Formula::launch);
  recorder.kernel(compiled(command.kernel));
  Definition<PackedLaunch>::header(recorder, packed);
  Packer packer(recorder, kernel);
  for (std::size_t i = 0; i < given; ++i) packer.add(kernel.parameters[i], command.arguments[i]);
  recorder.commit();
}

}  // namespace outlive::detail

const std::string& outlive::jit::Kernel::name() const { return detail::compiled(*this)->name; }
