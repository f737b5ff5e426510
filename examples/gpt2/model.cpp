#include "model.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>
#include <system_error>

#include <outlive/files.hpp>

namespace gpt2 {
namespace {

namespace fs = std::filesystem;
namespace ol = outlive;
using Json = nlohmann::json;
using Sizes = ol::nn::GptOptions;

// Calls `read`, and puts `place` in front of what it throws.
template <class Read>
auto naming(const std::string& place, const Read& read) {
  try {
    return read();
  } catch (const std::exception& error) {
    throw std::runtime_error(place + ": " + error.what());
  }
}

template <class Read>
auto read_json(const fs::path& path, const Read& read) {
  const std::string text = read_file(path);
  return naming(path.string(), [&] {
    const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!json.is_object()) throw std::runtime_error("it is damaged, or is no JSON object");
    return read(json);
  });
}

std::int32_t whole_number(const Json& number, const std::string& name, std::int32_t least) {
  if (!number.is_number_unsigned() || number < least || number > INT32_MAX)
    throw std::runtime_error('"' + name + "\" must be a whole number from " +
                             std::to_string(least));
  return number.get<std::int32_t>();
}

// A setting that is left out has GPT-2's value. Any other would give wrong results in silence.
void require_setting(const Json& object, const std::string& name, const Json& supported) {
  const auto found = object.find(name);
  if (found != object.end() && *found != supported) {
    throw std::runtime_error('"' + name + "\" is " +
                             (found->is_structured() ? "set" : found->dump()) + ", but only " +
                             supported.dump() + " is supported");
  }
}

Model model_of(const Json& config) {
  require_setting(config, "model_type", "gpt2");
  require_setting(config, "activation_function", "gelu_new");
  require_setting(config, "layer_norm_epsilon", 1e-5);
  require_setting(config, "scale_attn_weights", true);
  require_setting(config, "scale_attn_by_inverse_layer_idx", false);
  require_setting(config, "tie_word_embeddings", true);
  const auto number = [&](const std::string& name, std::int32_t least) {
    return whole_number(config.contains(name) ? config[name] : Json::object(), name, least);
  };
  Model model{.sizes = {.vocabulary = number("vocab_size", 1),
                        .context = number("n_positions", 1),
                        .layers = number("n_layer", 1),
                        .width = number("n_embd", 1),
                        .heads = number("n_head", 1)}};
  if (model.sizes.width % model.sizes.heads != 0)
    throw std::runtime_error(R"("n_head" does not divide "n_embd")");
  if (config.contains("eos_token_id") && !config["eos_token_id"].is_null())
    model.end = number("eos_token_id", 0);
  return model;
}

// `count` columns of a matrix from `first` on, as rows.
ol::Tensor transposed(const ol::Tensor& matrix, std::int64_t first, std::int64_t count) {
  constexpr std::int64_t band = 16;  // Rows at a time, so that the lines that are read stay cached.
  constexpr std::int64_t size = sizeof(float);
  const std::int64_t rows = matrix.shape()[0];
  const std::int64_t columns = matrix.shape()[1];
  const std::byte* from = matrix.bytes().data();
  std::vector<std::byte> to(count * rows * size);
  for (std::int64_t top = 0; top < rows; top += band) {
    for (std::int64_t column = 0; column < count; ++column) {
      for (std::int64_t row = top; row < std::min(top + band, rows); ++row) {
        std::memcpy(&to[(column * rows + row) * size],
                    from + (row * columns + first + column) * size, size);
      }
    }
  }
  return {ol::DType::f32, {count, rows}, std::move(to)};
}

// Calls `take(name, shape)` for each published tensor. Those matrices are [inputs, outputs], and
// the query, the key and the value lie side by side in one.
template <class Take>
ol::Parameters weights_for(const Sizes& sizes, const Take& take) {
  const std::int64_t width = sizes.width;
  ol::Parameters weights;
  const auto norm = [&](const std::string& theirs, const std::string& ours) {
    for (const char* part : {".weight", ".bias"})
      weights[ours + part] = take(theirs + part, {width});
  };
  const auto linear = [&](const std::string& theirs, const std::vector<std::string>& ours,
                          std::int64_t inputs, std::int64_t outputs) {
    const ol::Tensor weight = take(theirs + ".weight", {inputs, outputs * std::ssize(ours)});
    const ol::Tensor biases = take(theirs + ".bias", {outputs * std::ssize(ours)});
    const std::vector<float> bias = biases.to<float>();
    for (std::int64_t part = 0; part < std::ssize(ours); ++part) {
      weights[ours[part] + ".weight"] = transposed(weight, part * outputs, outputs);
      weights[ours[part] + ".bias"] = std::span(bias).subspan(part * outputs, outputs);
    }
  };

  weights["tokens.weight"] = take("wte.weight", {sizes.vocabulary, width});
  weights["positions.weight"] = take("wpe.weight", {sizes.context, width});
  for (std::int64_t layer = 0; layer < sizes.layers; ++layer) {
    const std::string theirs = "h." + std::to_string(layer);
    const std::string ours = "block" + std::to_string(layer);
    const std::string attention = ours + ".attention";
    norm(theirs + ".ln_1", ours + ".attention_norm");
    linear(theirs + ".attn.c_attn",
           {attention + ".query", attention + ".key", attention + ".value"}, width, width);
    linear(theirs + ".attn.c_proj", {attention + ".output"}, width, width);
    norm(theirs + ".ln_2", ours + ".mlp_norm");
    linear(theirs + ".mlp.c_fc", {ours + ".up"}, width, 4 * width);
    linear(theirs + ".mlp.c_proj", {ours + ".down"}, 4 * width, width);
  }
  norm("ln_f", "norm");
  return weights;
}

ol::Parameters weights_of(ol::Parameters tensors, const Sizes& sizes) {
  const std::string prefix = tensors.contains("transformer.wte.weight") ? "transformer." : "";
  const auto take = [&](const std::string& name, const ol::Shape& shape) {
    const auto found = tensors.extract(prefix + name);
    if (!found) throw std::runtime_error("it lacks the tensor " + prefix + name);
    const ol::Tensor& tensor = found.mapped();
    if (tensor.shape() != shape) {
      throw std::runtime_error("the tensor " + prefix + name + " is " + to_string(tensor.shape()) +
                               ", but config.json makes it " + to_string(shape));
    }
    const std::array floats{ol::DType::f64, ol::DType::f32, ol::DType::f16, ol::DType::bf16};
    if (std::ranges::count(floats, tensor.dtype()) == 0) {
      throw std::runtime_error("the tensor " + prefix + name + " is of " +
                               std::string(to_string(tensor.dtype())) + ", which is not supported");
    }
    return tensor.cast(ol::DType::f32);
  };
  ol::Parameters weights = weights_for(sizes, take);
  if (tensors.contains(prefix + "h." + std::to_string(sizes.layers) + ".ln_1.weight"))
    throw std::runtime_error("it has more layers than config.json says");
  return weights;
}

void add_tokens(const Json& ids, Vocabulary& vocabulary) {
  for (const auto& [spelling, id] : ids.items())
    vocabulary.tokens.emplace(spelling, whole_number(id, spelling, 0));
}

void add_merge(const std::string& line, Vocabulary& vocabulary) {
  if (std::ranges::count(line, ' ') != 1) {
    throw std::runtime_error("merge " + std::to_string(vocabulary.merges.size() + 1) +
                             " is not two tokens with a space between them");
  }
  const std::size_t space = line.find(' ');
  vocabulary.merges.emplace_back(line.substr(0, space), line.substr(space + 1));
}

Tokenizer tokenizer_of(const Json& json) {
  require_setting(json, "normalizer", nullptr);
  const Json& splitter = json.at("pre_tokenizer");
  if (!splitter.is_object()) throw std::runtime_error(R"("pre_tokenizer" is not GPT-2's)");
  require_setting(splitter, "type", "ByteLevel");
  require_setting(splitter, "add_prefix_space", false);
  require_setting(splitter, "use_regex", true);
  const Json& model = json.at("model");
  require_setting(model, "type", "BPE");
  require_setting(model, "ignore_merges", false);

  Vocabulary vocabulary;
  add_tokens(model.at("vocab"), vocabulary);
  for (const Json& merge : model.at("merges")) {
    if (merge.is_string()) {
      add_merge(merge.get<std::string>(), vocabulary);
    } else {
      vocabulary.merges.emplace_back(merge.at(0).get<std::string>(),
                                     merge.at(1).get<std::string>());
    }
  }
  for (const Json& added : json.at("added_tokens")) {
    for (const char* name : {"lstrip", "rstrip", "single_word"})
      require_setting(added, name, false);
    vocabulary.added.emplace(added.at("content").get<std::string>(),
                             whole_number(added.at("id"), "id", 0));
  }
  return Tokenizer(vocabulary);
}

}  // namespace

Model read_model(const fs::path& folder) {
  Model model = read_json(folder / "config.json", model_of);
  const fs::path path = folder / "model.safetensors";
  ol::Parameters tensors = ol::read_safetensors(path).tensors;
  model.weights =
      naming(path.string(), [&] { return weights_of(std::move(tensors), model.sizes); });
  return model;
}

Tokenizer read_tokenizer(const fs::path& folder) {
  if (const fs::path path = folder / "tokenizer.json"; fs::exists(path))
    return read_json(path, tokenizer_of);
  if (!fs::exists(folder / "vocab.json"))
    throw std::runtime_error(folder.string() + " has neither tokenizer.json nor vocab.json");

  Vocabulary vocabulary;
  read_json(folder / "vocab.json", [&](const Json& ids) { add_tokens(ids, vocabulary); });
  if (const auto end = vocabulary.tokens.find("<|endoftext|>"); end != vocabulary.tokens.end())
    vocabulary.added.insert(*end);
  const fs::path path = folder / "merges.txt";
  std::istringstream lines(read_file(path));
  return naming(path.string() + ", with vocab.json", [&] {
    for (std::string line; std::getline(lines, line);) {
      if (line.ends_with('\r')) line.pop_back();
      if (!line.empty() && !line.starts_with("#version")) add_merge(line, vocabulary);
    }
    // The format has no count, but each token is a byte, an added one or the result of a merge.
    if (vocabulary.merges.size() + vocabulary.added.size() + 256 < vocabulary.tokens.size())
      throw std::runtime_error("there are too few merges for the tokens, so it may be cut short");
    return Tokenizer(vocabulary);
  });
}

Model random_model() {
  const Sizes sizes{.vocabulary = 50257, .context = 1024, .layers = 12, .width = 768, .heads = 12};
  // nn's initializers draw in the interpreter, which is slow for this many. This is Knuth's
  // congruential generator.
  std::uint64_t state = 1;
  const auto draw = [&](const std::string& name, const ol::Shape& shape) {
    const bool is_gain = shape.size() == 1 && name.ends_with("weight");
    std::vector<std::byte> bytes(shape[0] * (shape.size() == 2 ? shape[1] : 1) * sizeof(float));
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(float)) {
      state = state * 6364136223846793005 + 1442695040888963407;
      // Within 1/8. With smaller weights, greedy decoding soon repeats a single token.
      const float noise = static_cast<float>(static_cast<std::int32_t>(state >> 32)) * 0x1p-34F;
      const float weight = is_gain ? 1 + noise : noise;
      std::memcpy(&bytes[at], &weight, sizeof weight);
    }
    return ol::Tensor(ol::DType::f32, shape, std::move(bytes));
  };
  return {.sizes = sizes, .weights = weights_for(sizes, draw)};
}

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::system_error(errno, std::generic_category(), path.string());
  return naming(path.string(), [&] { return std::string(std::istreambuf_iterator(file), {}); });
}

}  // namespace gpt2
