// The whole engine on a tiny Llama: with a request that faults, and with a GPU's kernels.

#include "llm/service.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include <outlive/journal.hpp>

#include "codegen/emulation.hpp"
#include "core/layout.hpp"
#include "device/work.hpp"
#include "llm/requests.hpp"
#include "plan/state.hpp"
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
  static std::vector<Answer> answers(Service& service,
                                     const std::vector<Request>& asked = requests(),
                                     std::vector<ErrorKind>* failures = nullptr) {
    std::vector<SequencePointer> sequences;
    for (const Request& request : asked)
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
  const std::vector<Answer> found = answers(service, requests(), &failures);
  expected[1].resize(2);
  EXPECT_EQ(found, expected);
  EXPECT_THAT(failures, testing::ElementsAre(ErrorKind::fault));
  EXPECT_EQ(service.statistics().pages_in_use, 0);
}

// A prompt of three pages and a half, whose third token meets a fault.
class KeptCache : public TinyLlama {
 protected:
  static constexpr std::int64_t prompt = 56;
  static constexpr std::int64_t page_bytes = page_size * 2 * 16 * 2;

  struct Outcome {
    Answer answer;
    std::int64_t tokens_after_fault = 0;
  };

  KeptCache() { test::write_tiny_llama(folder.path(), 32, 2); }

  // Before the fault, the step stores over the byte at `damaged` in the cache.
  Outcome run(const Device& device, bool faults, std::optional<std::int64_t> damaged = {}) const {
    const jit::Launch fault = test::null_store(device);
    Outcome outcome;
    bool has_faulted = false;
    const auto amend = [&](Job& job, const Step& step) {
      if (has_faulted && !step.decodes) outcome.tokens_after_fault += step.tokens;
      if (!faults || step.chunks.front().end != prompt + 2 || std::exchange(has_faulted, true))
        return;
      if (damaged) job.add(Fill{array_in(cache_in(job), *damaged, {DType::u8, {1}}), 0xff});
      job.add(fault);
    };
    Service service(device, folder.path(), {.context = 64, .batch = 1, .chunk = 16},
                    {.amend = amend});
    std::vector<Token> tokens(prompt);
    std::iota(tokens.begin(), tokens.end(), 0);
    outcome.answer =
        answers(service, {{.prompt = tokens, .max_tokens = 6, .sampling = {.seed = 1}}})[0];
    EXPECT_EQ(service.statistics().recoveries, faults);
    service.close();
    return outcome;
  }

 private:
  static View cache_in(Job& job) {
    const Program program = Internals::work(job)->program.expanded();
    const auto found =
        std::ranges::find(program.operands(), 5 * page_bytes,
                          [](const Operand& each) { return each.allocation().size; });
    if (found == program.operands().end()) throw std::logic_error("the step has no cache");
    return dense_view(Internals::allocation(found->view), DType::u8, {5 * page_bytes});
  }
};

TEST_F(KeptCache, AfterAFaultOnlyPagesThatAreDamagedOrNotFullAreComputedAgain) {
  const Answer expected = run(cpu, false).answer;
  // Page 0 is for padding, and page 4 is not full. The odd bytes hold exponents.
  const std::vector<std::pair<std::optional<std::int64_t>, std::int64_t>> kept_pages{
      {std::nullopt, 3},
      {1, 3},
      {page_bytes + 1, 0},
      {3 * page_bytes - 1, 1},
      {5 * page_bytes - 1, 3}};
  for (const auto& [damaged, kept] : kept_pages) {
    const Outcome outcome = run(Device::open("cpu"), true, damaged);
    EXPECT_EQ(outcome.answer, expected);
    EXPECT_EQ(outcome.tokens_after_fault, prompt + 2 - kept * page_size);
  }
}

TEST_F(KeptCache, AJournalReplaysThroughTheFault) {
  const std::filesystem::path journal = folder.path() / "journal";
  const Device device = Device::open("cpu", {.journal = create_journal(journal)});
  run(device, true);
  device.close();
  const ReplayReport report = replay(open_journal(journal));
  EXPECT_FALSE(report.difference) << report.difference.value_or(ReplayReport::Finding()).detail;
  EXPECT_EQ(report.failures.size(), 1);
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
    if (std::ranges::any_of(entry.inputs,
                            [](const Value& input) { return input.name().starts_with("cache"); }))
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
  ASSERT_EQ(blueprints.size(), 6);
  for (const codegen::Blueprint& blueprint : blueprints)
    EXPECT_LT(blueprint.arena_bytes, 64 << 20) << blueprint.describe();
  for (const jit::Source& source :
       std::ranges::max(blueprints, {}, &codegen::Blueprint::arena_bytes).sources)
    EXPECT_FALSE(own_parameters_for(hopper.capability, source).empty());
}
#endif

}  // namespace
}  // namespace outlive::detail::llm
