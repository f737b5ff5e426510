#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <outlive/jit.hpp>

#include "core/allocation.hpp"

namespace outlive::detail {

// What the compiler says of one type in a kernel's signature.
struct TypeFacts {
  enum class Kind : std::uint8_t { other, signed_integer, unsigned_integer, real, boolean };

  Kind kind = Kind::other;
  std::uint32_t size = 0;
  std::uint32_t alignment = 1;

  // As in "f32", or "a class of 12 bytes".
  std::string name() const;
};

struct Parameter {
  std::string title{};  // As in "argument 2 (scale)".
  TypeFacts type{};     // For a pointer, of what it points to.
  bool is_pointer = false;
  bool points_to_const = false;
  // An image told only its size and, unless the kind is `other`, that it is an integer or an
  // address.
  bool is_opaque = false;
  std::uint32_t offset = 0;  // Among the packed arguments.

  std::uint32_t size() const { return is_pointer ? sizeof(void*) : type.size; }
};

// Its `version` is also its name in a worker.
struct CompiledKernel : Resource {
  std::string name;
  std::vector<Parameter> parameters;
  std::shared_ptr<const std::string> binary;
  jit::Source source{};  // For a journal.
};

// Refuses an empty handle.
const std::shared_ptr<const CompiledKernel>& compiled(const jit::Kernel& kernel);

}  // namespace outlive::detail
