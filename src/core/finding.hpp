#pragma once

// Built by the host compiler and by NVRTC.

namespace outlive::detail {

// A failure that shows only in the data, and so on the device. Its message is made by the caller.
struct Finding {
  long long member = 0;  // The index of the first status word that is not 0.
  long long status = 0;  // That word.
  unsigned char kind = 0;
  char pattern[175] = {};
};

}  // namespace outlive::detail
