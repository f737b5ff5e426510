#pragma once

namespace outlive::detail::cuda {

// Makes NCCL listen on loopback alone in this process, unless the user has chosen its interface, in
// the environment or in one of NCCL's files. NCCL chooses once, so call this before any use of it.
void keep_nccl_on_loopback();

}  // namespace outlive::detail::cuda
