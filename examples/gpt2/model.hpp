#pragma once

#include <filesystem>
#include <optional>

#include <outlive/nn/gpt.hpp>

#include "tokenizer.hpp"

namespace gpt2 {

struct Model {
  outlive::nn::GptOptions sizes{};
  outlive::Parameters weights{};  // With the names and layouts of nn::Gpt, in f32.
  std::optional<Token> end{};     // The token that stands between texts.
};

// These read a folder as the transformers library writes it. An error names the file.

// From config.json and model.safetensors.
Model read_model(const std::filesystem::path& folder);

// From tokenizer.json, or else from vocab.json and merges.txt.
Tokenizer read_tokenizer(const std::filesystem::path& folder);

// The sizes of the smallest GPT-2, with random weights that are the same on every machine.
Model random_model();

// All of a file, which may be a pipe.
std::string read_file(const std::filesystem::path& path);

}  // namespace gpt2
