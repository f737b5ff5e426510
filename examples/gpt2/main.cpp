// Continues a text with GPT-2 (OpenAI), from the files that the transformers library loads.

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <iostream>

#include <outlive/files.hpp>

#include "../common/options.hpp"
#include "decoder.hpp"

namespace {

namespace ol = outlive;
using gpt2::Token;
using Json = nlohmann::ordered_json;

struct Arguments {
  std::string folder;
  std::string prompt = "Hello, I'm a language model,";
  std::string logits;
  examples::Options common;
  std::int64_t tokens = 32;
  int runs = 1;
  bool random = false;
  bool f64 = false;
  bool tokenize = false;
};

// Generated text may stop inside a character.
void print(const Json& json) {
  std::cout << json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) << '\n';
}

void tokenize(const Arguments& arguments) {
  const std::vector<Token> tokens = gpt2::read_tokenizer(arguments.folder).encode(arguments.prompt);
  print(arguments.common.json ? Json{{"prompt", tokens}} : Json(tokens));
}

// Of all runs, the one with the median time.
gpt2::Generated median_run(const gpt2::Decoder& decoder, int runs,
                           const std::function<void(Token)>& on_token) {
  std::vector<gpt2::Generated> all{decoder.generate(on_token)};
  while (std::ssize(all) < runs) all.push_back(decoder.generate([](Token) {}));
  std::ranges::sort(all, {}, &gpt2::Generated::decode_seconds);
  return std::move(all[all.size() / 2]);
}

void generate(const Arguments& arguments) {
  const auto& [device_name, numerics, json, describe] = arguments.common;
  std::optional<gpt2::Tokenizer> tokenizer;
  std::vector<Token> prompt;
  if (arguments.random) {
    for (const unsigned char byte : arguments.prompt) prompt.push_back(byte);
  } else {
    prompt = tokenizer.emplace(gpt2::read_tokenizer(arguments.folder)).encode(arguments.prompt);
  }
  const ol::Device device = ol::Device::open(device_name);
  const gpt2::Model model =
      arguments.random ? gpt2::random_model() : gpt2::read_model(arguments.folder);
  const gpt2::Decoder decoder(device, model, prompt,
                              {.tokens = arguments.tokens,
                               .numerics = numerics,
                               .dtype = arguments.f64 ? ol::DType::f64 : ol::DType::f32,
                               .keep_logits = !arguments.logits.empty()});
  if (describe) std::cerr << decoder.describe();

  if (!json && tokenizer) std::cout << arguments.prompt << std::flush;
  const gpt2::Generated generated = median_run(decoder, arguments.runs, [&](Token token) {
    if (arguments.common.json) return;
    std::cout << (tokenizer ? tokenizer->decode({&token, 1}) : std::to_string(token) + ' ')
              << std::flush;
  });
  if (!json) std::cout << '\n';
  if (!arguments.logits.empty()) {
    const std::int64_t width = model.sizes.vocabulary;
    ol::write_npy(arguments.logits,
                  {generated.logits, {std::ssize(generated.logits) / width, width}});
  }

  const auto steps = static_cast<double>(generated.tokens.size() - 1);
  const double prefill_ms = 1e3 * generated.prefill_seconds;
  if (json) {
    print({{"device", device.info().name},
           {"numerics", to_string(numerics)},
           {"prompt", prompt},
           {"tokens", generated.tokens},
           {"text", tokenizer ? Json(tokenizer->decode(generated.tokens)) : Json()},
           {"prefill_ms", prefill_ms},
           {"tokens_per_second", steps > 0 ? Json(steps / generated.decode_seconds) : Json()}});
    return;
  }
  std::cerr << device.info().name << ": " << std::fixed << std::setprecision(1) << prefill_ms
            << " ms to the first token";
  if (steps > 0) std::cerr << ", then " << steps / generated.decode_seconds << " tokens per second";
  std::cerr << '\n';
}

}  // namespace

int main(int count, char** words) try {
  Arguments arguments;
  std::string prompt_file;
  CLI::App app("Continues a text with GPT-2, choosing the likeliest token each time.");
  auto* folder =
      app.add_option("DIR", arguments.folder,
                     "Holds config.json, model.safetensors, and tokenizer.json or else vocab.json "
                     "and merges.txt")
          ->check(CLI::ExistingDirectory);
  app.add_flag("--random", arguments.random,
               "Use random weights of GPT-2's sizes, and a token for each byte of the prompt")
      ->excludes(folder);
  auto* prompt = app.add_option("--prompt", arguments.prompt, "The text to continue");
  prompt->capture_default_str();
  app.add_option("--prompt-file", prompt_file, "Read that text from a file")->excludes(prompt);
  app.add_option("--tokens", arguments.tokens, "The most tokens to add")
      ->check(CLI::Range(1, INT_MAX))
      ->capture_default_str();
  auto* logits = app.add_option("--logits", arguments.logits,
                                "Write the logits after each token to this .npy file");
  app.add_flag("--f64", arguments.f64, "Compute in f64, to tell rounding from other differences");
  app.add_option("--runs", arguments.runs, "Generate this often, and report the median run")
      ->check(CLI::Range(1, 1000));
  app.add_flag("--tokenize", arguments.tokenize, "Only print the prompt's tokens")
      ->needs(folder)
      ->excludes(logits);
  examples::add_options(app, arguments.common);
  CLI11_PARSE(app, count, words);
  if (!*folder && !arguments.random)
    throw std::runtime_error("name the model's folder, or give --random; --help says more");

  if (!prompt_file.empty()) arguments.prompt = gpt2::read_file(prompt_file);
  if (arguments.tokenize) {
    tokenize(arguments);
  } else {
    generate(arguments);
  }
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "outlive-gpt2: " << error.what() << '\n';
  return EXIT_FAILURE;
}
