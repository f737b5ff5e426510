// Continues a prompt of token ids with a language model. Halfway, it kills the worker that runs the
// model, and the stream goes on with the tokens that it would have had anyway.
//
// Usage: outlive-tokens FOLDER TOKEN...

#include <csignal>
#include <iostream>

#include <outlive/llm.hpp>

namespace ol = outlive;

int main(int count, char** arguments) try {
  if (count < 3) throw std::runtime_error("usage: outlive-tokens FOLDER TOKEN...");
  ol::llm::Request request{.max_tokens = 32, .sampling = {.temperature = 0.8, .seed = 1}};
  for (int i = 2; i < count; ++i) request.prompt.push_back(std::stoi(arguments[i]));

  const ol::Device device = ol::Device::open();
  const ol::llm::Engine engine(device, arguments[1]);
  const ol::llm::Stream stream = engine.submit(request);
  int seen = 0;
  for (ol::llm::Piece piece; !piece.finish;) {
    piece = stream.next().get();
    for (const ol::llm::Sample& sample : piece.samples) {
      std::cout << sample.token << ' ' << std::flush;
      const int worker = device.health().worker_pid;
      if (++seen == 16 && worker != 0) ::kill(worker, SIGKILL);
    }
  }
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << "outlive-tokens: " << error.what() << '\n';
  return 1;
}
