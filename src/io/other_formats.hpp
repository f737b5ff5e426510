#pragma once

#include "os/whole_file.hpp"

namespace outlive::detail {

// For a file that does not start as `wanted` does, as in "a .npy file". If it is of a kind that
// people mistake for one, this rejects it with what it is and what to do.
void reject_other_format(const InputFile& file, std::string_view wanted);

}  // namespace outlive::detail
