#pragma once

// The library is built with hidden visibility; this marks what it exports.
#define OUTLIVE_API __attribute__((visibility("default")))

namespace outlive::detail {

// The library's own way into the public handles.
struct Internals;

}  // namespace outlive::detail
