// The whole engine on a tiny Llama: with a request that faults, and with a GPU's kernels.

#include "llm/service.hpp"

#include <gmock/gmock.h>

#include "codegen/emulation.hpp"
#include "llm/requests.hpp"
#include "support/backends.hpp"
#include "support/system.hpp"
#include "support/tiny_llama.hpp"
#ifdef OUTLIVE_HAS_CUDA
#include "support/own_kernels.hpp"
#endif

namespace outlive::detail::llm {
namespace {

using Answer = std::vector<std::pair<Token, float>>;

class TinyLlama : public testing::Test {
 protected:
  // Between them they use each stage.
  static std::vector<Request> requests() {
    return {{.prompt = std::vector<Token>(19, 5), .max_tokens = 3, .sampling = {.seed = 1}},
            {.prompt = {7, 8}, .max_tokens = 4, .sampling = {.top_p = 0.9, .seed = 2}},
            {.prompt = {9},
             .max_tokens = 6,
             .sampling = {.frequency_penalty = 1, .seed = 3},
             .alternatives = 2}};
  }

  // Each answer up to its end or its error. `failures` gets the kinds of those.
  static std::vector<Answer> answers(Service& service, std::vector<ErrorKind>* failures = nullptr) {
    std::vector<SequencePointer> sequences;
    for (const Request& request : requests())
      service.accept(sequences.emplace_back(sequence_for(request, service.info())));
    std::vector<Answer> all;
    for (const SequencePointer& sequence : sequences) {
      Answer& answer = all.emplace_back();
      for (bool ended = false; !ended;) {
        const Result<Piece> piece = sequence->channel->next().result();
        if (!piece && failures != nullptr) {
          failures->push_back(piece.error().kind());
          break;
        }
        for (const Sample& sample : piece.value().samples) {
          answer.emplace_back(sample.token, sample.logprob);
          for (const auto& [token, logprob] : sample.alternatives)
            answer.emplace_back(token, logprob);
        }
        ended = piece.value().finish.has_value();
      }
    }
    return all;
  }

  const test::ScopedVariable worker{"OUTLIVE_WORKER", test::built("lib/outlive/outlive-worker")};
  const test::TemporaryDirectory folder;
  const Device cpu = Device::open("cpu");
  const EngineOptions small{
      .numerics = Numerics::exact_tensor_core, .context = 48, .batch = 3, .chunk = 16};
};

TEST_F(TinyLlama, ARequestWhoseKernelFaultsFailsAlone) {
  test::write_tiny_llama(folder.path(), 32, 2);
  const jit::Launch fault = test::null_store(cpu);
  std::atomic<bool> armed{false};
  const auto amend = [&](Job& job, const Step& step) {
    const auto is_poisoned = [](const Step::Chunk& chunk) {
      return chunk.sequence->request.prompt[0] == 7 && chunk.end > 3;
    };
    if (armed && std::ranges::any_of(step.chunks, is_poisoned)) job.add(fault);
  };
  Service service(cpu, folder.path(), small, {.amend = amend});
  std::vector<Answer> expected = answers(service);
  armed = true;
  std::vector<ErrorKind> failures;
  const std::vector<Answer> found = answers(service, &failures);
  expected[1].resize(2);
  EXPECT_EQ(found, expected);
  EXPECT_THAT(failures, testing::ElementsAre(ErrorKind::fault));
  EXPECT_EQ(service.statistics().pages_in_use, 0);
}

TEST_F(TinyLlama, AGpusKernelsGiveTheBitsOfTheCpus) {
  test::write_tiny_llama(folder.path(), 32, 2);
  const auto emulate = [&](const Network& network, const Entry& entry) {
    return test::emulated(
        cpu, network, entry,
        test::gpu_blueprint(network, entry, *small.numerics, {.follows_the_rule = true}));
  };
  Service emulated(cpu, folder.path(), small, {.compiler = Compiler{Backend::cuda, emulate}});
  Service own(cpu, folder.path(), small, {});
  EXPECT_EQ(answers(emulated), answers(own));
}

#ifdef OUTLIVE_HAS_CUDA
// A copy of the cache would cost its size in each step.
TEST_F(TinyLlama, OnHopperTheLayersUseTheCacheInPlaceAndCompile) {
  test::write_tiny_llama(folder.path(), 256, 4);
  const test::Card hopper{.capability = {9, 0}, .follows_the_rule = true};
  std::mutex mutex;
  std::vector<codegen::Blueprint> blueprints;
  const auto note = [&](const Network& network, const Entry& entry) {
    auto blueprint = test::gpu_blueprint(network, entry, Numerics::exact_tensor_core, hopper);
    const std::scoped_lock lock(mutex);
    if (std::ranges::count(entry.inputs, cache_name(0), &Value::name) > 0)
      blueprints.push_back(std::move(blueprint));
    return Plan();
  };
  Model model(folder.path());
  const EngineInfo info = sized_for(cpu, model,
                                    {.numerics = Numerics::exact_tensor_core,
                                     .batch = 64,
                                     .chunk = 2048,
                                     .cache_tokens = 1 << 20});
  Stages({Backend::cuda, note}, model, info, Bounds(cpu, model.architecture->sizes, info))
      .wait_for_compilers();
  ASSERT_EQ(blueprints.size(), 5);
  for (const codegen::Blueprint& blueprint : blueprints)
    EXPECT_LT(blueprint.arena_bytes, 64 << 20) << blueprint.describe();
  for (const jit::Source& source :
       std::ranges::max(blueprints, {}, &codegen::Blueprint::arena_bytes).sources)
    EXPECT_FALSE(own_parameters_for(hopper.capability, source).empty());
}
#endif

}  // namespace
}  // namespace outlive::detail::llm
