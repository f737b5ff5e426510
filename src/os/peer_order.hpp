#pragma once

// Much is ordered only by way of the other end of a channel: the caller sends a job once its slab
// is mapped, and has a kernel unloaded once its jobs are done. ThreadSanitizer follows neither
// another process nor a second mapping, so it is told. In any other build these do nothing.

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace outlive::detail {

#ifdef __SANITIZE_THREAD__
inline char peer_order;
inline void before_telling_peer() { __tsan_release(&peer_order); }
inline void after_hearing_peer() { __tsan_acquire(&peer_order); }
#else
inline void before_telling_peer() {}
inline void after_hearing_peer() {}
#endif

}  // namespace outlive::detail
