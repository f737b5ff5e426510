#include "command/jit_arguments.hpp"

#include <bit>

#include "command/jit_map.hpp"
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

Access access_of(const Parameter& parameter, const View& view, Internals::PointerUse use) {
  if (use == Internals::PointerUse::out) return Access::write;
  return use == Internals::PointerUse::in || parameter.points_to_const || view.sealed()
             ? Access::read
             : Access::update;
}

// Checks arguments against parameters, and packs them.
class Packer {
 public:
  Packer(Recorder& recorder, const CompiledKernel& kernel) : recorder_(recorder), kernel_(kernel) {}

  void add(const Parameter& parameter, const jit::Argument& argument) {
    parameter_ = &parameter;
    pad(parameter.offset - size_);
    std::visit([&](const auto& value) { pack(value); }, Internals::value(argument));
    size_ = parameter.offset + parameter.size();
  }

 private:
  void pad(std::size_t bytes) {
    for (; bytes > 0; --bytes) recorder_.value(std::byte{});
  }

  bool takes_address() const {
    return parameter_->is_pointer || (parameter_->is_opaque && parameter_->size() == sizeof(void*));
  }

  [[noreturn]] void mismatch(const std::string& given) const {
    std::string wanted = parameter_->type.name();
    if (parameter_->is_pointer) {
      wanted = parameter_->type.kind == Kind::other ? "a view" : "a view of " + wanted;
    } else if (parameter_->is_opaque) {
      wanted =
          text("{} of {} bytes", parameter_->type.kind == Kind::other ? "a value" : "an integer",
               parameter_->size());
    }
    refuse("launch of {}: {} takes {}, but was given {}", kernel_.name, parameter_->title, wanted,
           given);
  }

  void pack(const Internals::PointerArgument& pointer) {
    const View& view = pointer.view;
    const TypeFacts target = parameter_->is_pointer ? parameter_->type : TypeFacts();
    if (!takes_address()) mismatch("a view");
    // Types with no dtype, such as float4, __half and void, are the kernel's own business.
    if (view.valid() && dtype_for(target).value_or(view.dtype()) != view.dtype()) {
      mismatch(text("a view of {}", view.dtype()));
    }
    if (Internals::offset(view) % target.alignment != 0) {
      refuse("launch of {}: {} must be aligned to {} bytes, but the view starts at byte {}",
             kernel_.name, parameter_->title, target.alignment, Internals::offset(view));
    }
    if (pointer.use == Internals::PointerUse::out && parameter_->points_to_const) {
      refuse("launch of {}: {} points to const, but was given as out()", kernel_.name,
             parameter_->title);
    }
    recorder_.pointer(parameter_->title.c_str(), view, access_of(*parameter_, view, pointer.use));
  }

  void pack(const Internals::MapArgument& argument) {
    if (parameter_->size() != tensor_map_bytes) mismatch("a tensor map");
    const Access access = access_of(*parameter_, argument.map->view, argument.use);
    if (const std::string flaw = flaw_of(*argument.map, access); !flaw.empty()) {
      refuse("launch of {}: {} is a tensor map, so {}", kernel_.name, parameter_->title, flaw);
    }
    require_hopper(kernel_, "tensor maps");
    pad(tensor_map_bytes);
  }

  void pack(std::nullptr_t) {
    if (!takes_address()) mismatch("nullptr");
    recorder_.value(std::uint64_t{0});
  }

  void pack(const Scalar& number) {
    const TypeFacts& type = parameter_->type;
    const bool wants_integer =
        type.kind == Kind::signed_integer || type.kind == Kind::unsigned_integer;
    if (parameter_->is_pointer) mismatch(text("a number ({})", number.dtype()));
    const bool is_integer = integer_dtypes.contains(number.dtype());
    const bool may_be_integer =
        parameter_->is_opaque ? std::has_single_bit(type.size) && type.size <= 8 : wants_integer;
    if (is_integer && may_be_integer) return pack_integer(number);
    const bool same_size = element_size(number.dtype()) == type.size;
    bool suits = false;
    if (parameter_->is_opaque) {
      suits = same_size && (!wants_integer || number.dtype() == DType::boolean);
    } else if (type.kind == Kind::other) {  // Half and complex numbers are classes to the compiler.
      suits = same_size && !is_integer && !builtin_dtypes.contains(number.dtype());
    } else {
      suits = dtype_for(type) == number.dtype();
    }
    if (!suits) mismatch(text("{}", number.dtype()));
    std::array<std::byte, 16> bytes{};
    Internals::store(number, number.dtype(), bytes.data());
    recorder_.append(bytes.data(), type.size);
  }

  void pack_integer(const Scalar& number) {
    const TypeFacts& type = parameter_->type;
    const auto bits = number.to<std::uint64_t>();
    const bool negative = number.dtype() != DType::u64 && number.to<std::int64_t>() < 0;
    // An image does not tell the sign, so there the number has to fit with its own.
    const bool is_signed = parameter_->is_opaque ? negative : type.kind == Kind::signed_integer;
    const std::uint64_t max = ~std::uint64_t{0} >> (64 - 8 * type.size + (is_signed ? 1 : 0));
    if (negative ? !is_signed || ~bits > max : bits > max) {
      mismatch(negative ? text("{}", number.to<std::int64_t>()) : text("{}", bits));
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

void require_hopper(const CompiledKernel& kernel, const char* feature) {
  const DeviceInfo& device = kernel.owner->info();
  const auto [major, minor] = device.compute_capability;
  if (major >= 9) return;
  raise(ErrorKind::unsupported, "launch of {}: {} need a GPU of compute capability 9.0, but {}",
        kernel.name, feature,
        device.backend == Backend::cpu ? "this is the cpu"
                                       : text("{} has {}.{}", device.name, major, minor));
}

void pack_arguments(Recorder& recorder, const CompiledKernel& kernel,
                    std::span<const jit::Argument> arguments) {
  const std::size_t given = arguments.size();
  const std::size_t wanted = kernel.parameters.size();
  if (given != wanted) {
    refuse("launch of {}: it takes {} arguments, but was given {}{}", kernel.name, wanted, given,
           given < wanted ? text(": {} is missing", kernel.parameters[given].title) : "");
  }
  Packer packer(recorder, kernel);
  for (std::size_t i = 0; i < given; ++i) packer.add(kernel.parameters[i], arguments[i]);
  for (std::size_t i = 0; i < given; ++i) {
    if (const auto* map = std::get_if<Internals::MapArgument>(&Internals::value(arguments[i]))) {
      const Parameter& parameter = kernel.parameters[i];
      PackedMap{parameter.offset, *map->map}.fields(recorder, parameter.title.c_str(),
                                                    access_of(parameter, map->map->view, map->use));
    }
  }
}

}  // namespace outlive::detail
