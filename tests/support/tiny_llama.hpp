#pragma once

#include <filesystem>

namespace outlive::test {

// Writes a Llama of one layer and 304 tokens, with seeded weights of bf16.
void write_tiny_llama(const std::filesystem::path& folder, std::int64_t width, std::int64_t heads);

}  // namespace outlive::test
