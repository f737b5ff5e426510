#include "support/tiny_llama.hpp"

#include <fstream>
#include <numeric>
#include <random>

#include <outlive/files.hpp>

namespace outlive::test {

void write_tiny_llama(const std::filesystem::path& folder, std::int64_t width, std::int64_t heads) {
  std::ofstream(folder / "config.json")
      << R"({"model_type": "llama", "vocab_size": 304, "num_hidden_layers": 1,
             "num_key_value_heads": 1, "max_position_embeddings": 8192,
             "tie_word_embeddings": true, "hidden_size": )"
      << width << R"(, "intermediate_size": )" << width << R"(, "num_attention_heads": )" << heads
      << "}";
  std::mt19937 random(1);
  Parameters tensors;
  const auto add = [&](const std::string& name, const Shape& shape) {
    std::vector<float> values(
        std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()));
    for (float& value : values) value = static_cast<float>(random() % 2001) / 2500 - 0.4F;
    tensors["model." + name + ".weight"] = Tensor(values, shape).cast(DType::bf16);
  };
  add("embed_tokens", {304, width});
  for (const char* name : {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"})
    add(name, {width});
  for (const std::string name : {"self_attn.q", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"})
    add("layers.0." + name + "_proj", {width, width});
  for (const std::string name : {"k", "v"})
    add("layers.0.self_attn." + name + "_proj", {width / heads, width});
  write_safetensors(folder / "model.safetensors", {tensors});
}

}  // namespace outlive::test
