#pragma once

#include <new>
#include <stdexcept>

#include <outlive/error.hpp>

namespace outlive::detail {

// Returns `make()`. If the host's memory runs out, it throws `out_of_memory` with `message()`.
template <class Make, class Message>
auto within_memory(const Make& make, const Message& message) {
  try {
    return make();
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::out_of_memory, message());
  } catch (const std::length_error&) {
    throw Error(ErrorKind::out_of_memory, message());
  }
}

}  // namespace outlive::detail
