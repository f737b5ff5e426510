#pragma once

// The steps of a Job that need pinned memory.

#include "device/work.hpp"

namespace outlive::detail {

// Throw the caller's mistakes.
void check_upload(const View& to, const Source& source);
void check_download(const View& from, const Sink& sink);

// `staging` has as many elements as the view on the device.
void add_upload(Work& work, const PinnedMemory& staging, const View& to);
void add_download(Work& work, const View& from, std::shared_ptr<Sink> sink);

// Pinned memory that holds a copy of `data`, for an upload to `to`.
PinnedMemory stage(const View& to, const void* data);

}  // namespace outlive::detail
