// What earlier releases stored, and journals that make no sense. A failure of the first kind is
// never mended by making a fixture anew: see docs/internals/testing.md.

#include <gmock/gmock.h>

#include <fstream>
#include <set>

#include <outlive/outlive.hpp>

#include "command/graph/wire.hpp"
#include "command/jit_map.hpp"
#include "command/random/draw.hpp"
#include "command/recorder.hpp"
#include "core/format.hpp"
#include "core/sparse_layout.hpp"
#include "device/journal/records.hpp"
#include "fixtures/contents.hpp"
#include "os/process.hpp"
#include "support/errors.hpp"
#include "support/fake_device.hpp"

namespace outlive::detail::journal {
namespace {

using test::throws;
using Records = std::vector<JournalRecord>;

struct Notebook : JournalSink {
  void write(const JournalRecord& record) override { records.push_back(record); }

  Records records;
};

class Formats : public testing::Test {
 protected:
  // Only those that are missing, since a release may have written the others.
  void SetUp() override {
    if (environment("OUTLIVE_WRITE_FIXTURES").empty()) return;
    using std::filesystem::exists;
    if (const auto path = fixture("journal", version, "sqlite"); !exists(path))
      fixtures::record_commands(create_journal(path));
    if (const auto path = fixture("collectives", version, "sqlite"); !exists(path))
      fixtures::record_collectives(create_journal(path));
    if (const auto path = fixture("checkpoint", checkpoint_version(), "safetensors"); !exists(path))
      fixtures::write_checkpoint(path);
  }

  static int checkpoint_version() {
    const test::TemporaryDirectory directory;
    save_checkpoint(directory.path() / "empty", {});
    return std::stoi(
        read_safetensors(directory.path() / "empty").metadata.at("outlive_checkpoint"));
  }

  std::string fixture(std::string_view name, int of_version, std::string_view extension) const {
    return folder / text("{}-{}.{}", name, of_version, extension);
  }

  Records stored(std::string_view name, int of_version = version) const {
    const JournalSource source = open_journal(fixture(name, of_version, "sqlite"));
    Records records;
    while (auto record = source()) records.push_back(std::move(*record));
    return records;
  }

  static ReplayReport replayed(const Records& records) {
    std::size_t next = 0;
    return replay(
        [&] { return next < records.size() ? std::optional(records[next++]) : std::nullopt; });
  }

  // A pack has no checkout, but the same folders.
  const std::filesystem::path folder = std::filesystem::exists(OUTLIVE_FIXTURES)
                                           ? OUTLIVE_FIXTURES
                                           : test::built("../../tests/fixtures");
  const fixtures::InTheBuild in_the_build;
};

// Without the numbers that a process hands out: of memories, kernels and sparse patterns.
Bytes without_names(Commands commands) {
  const auto clear = [&](std::size_t at) { std::fill_n(&commands.bytes.at(at), 8, 0); };
  if (Step::first_of(std::as_bytes(std::span(commands.bytes))).opcode == Opcode::launch)
    clear(sizeof(CommandHeader));
  commands.id = 0;
  for (StoredOperand& operand : commands.operands) {
    operand.memory = 0;
    if (operand.name.ends_with("pattern")) clear(operand.position - sizeof(SparseLayout));
  }
  return copy_of(encode(commands).body);
}

std::map<std::string, Bytes> samples_in(const Records& records) {
  std::map<std::uint64_t, Commands> known;
  std::map<std::string, Bytes> samples;
  for (const JournalRecord& record : records) {
    if (record.kind == Commands::kind) {
      const auto commands = decode<Commands>(record);
      known[commands.id] = commands;
    } else if (record.kind == Submitted::kind) {
      const auto job = decode<Submitted>(record);
      if (job.title.starts_with(fixtures::sample_label))
        samples[job.title] = without_names(known.at(job.commands));
    }
  }
  return samples;
}

template <class Enum>
void expect_numbered(std::initializer_list<Enum> values, int first = 0) {
  for (int number = first; const Enum value : values)
    EXPECT_EQ(static_cast<int>(value), number++) << typeid(Enum).name();
}

TEST_F(Formats, TheJournalOfEachVersionReplaysWithTheSameBits) {
  for (int each = 1; each <= version; ++each) {
    const Records records = stored("journal", each);
    const ReplayReport report = replayed(records);
    ASSERT_FALSE(report.difference)
        << report.difference->title << ": " << report.difference->detail;
    EXPECT_EQ(report.skipped, 1);
    EXPECT_EQ(report.jobs, std::ranges::count(records, "job", &JournalRecord::kind) - 1);
    ASSERT_EQ(report.failures.size(), 2);
    EXPECT_EQ(report.failures[0].title, "sample of check");
    EXPECT_EQ(report.failures[0].detail, "it fails as numerical: 3");
    EXPECT_THAT(report.failures[1].detail, testing::HasSubstr("16 bytes of shared memory"));
    EXPECT_TRUE(throws([&] { replayed(stored("collectives", each)); }, ErrorKind::unsupported,
                       {"it is a collective"}));
  }
}

TEST_F(Formats, TheLatestJournalsHoldEachCommandAndEachKindOfRecord) {
  std::set<Opcode> held;
  std::set<std::string> kinds;
  for (const char* name : {"journal", "collectives"}) {
    for (const JournalRecord& record : stored(name)) {
      kinds.insert(record.kind);
      if (record.kind != Commands::kind) continue;
      const Bytes bytes = decode<Commands>(record).bytes;
      for_each_nested(std::as_bytes(std::span(bytes)), [&](Opcode each) { held.insert(each); });
    }
  }
  for (std::size_t i = 0; i < opcode_count; ++i) {
    const auto opcode = static_cast<Opcode>(i);
    // A worker issues `time` itself.
    if (opcode == Opcode::time || row(opcode).cpu.fidelity == Fidelity::absent) continue;
    EXPECT_TRUE(held.contains(opcode)) << row(opcode).name << " is in no fixture";
  }
  EXPECT_THAT(kinds, testing::UnorderedElementsAre(Opening::kind, Kernel::kind, Memory::kind,
                                                   Commands::kind, Data::kind, Submitted::kind,
                                                   Ended::kind, Forget::kind));
}

// This sees what a replay cannot: a field that the CPU ignores, and one that was added at the end.
TEST_F(Formats, CommandsAreRecordedAsTheLatestJournalHasThem) {
  const auto notebook = std::make_shared<Notebook>();
  fixtures::record_commands(notebook);
  auto now = samples_in(notebook->records);
  const auto then = samples_in(stored("journal"));
  EXPECT_EQ(now.size(), then.size());
  for (const auto& [title, bytes] : then) EXPECT_TRUE(now[title] == bytes) << title << " differs";
}

TEST_F(Formats, WhatOnlyAGpuRecordsKeepsItsWireForm) {
  const View x = std::make_shared<FakeDevice>()->floats({});
  const auto hex_of = [](const auto& write) {
    Program program;
    Recorder recorder(program, Opcode::curand);
    write(recorder);
    std::string digits;
    for (const std::byte byte : program.bytes().subspan(sizeof(CommandHeader)))
      digits += text("{:x}.", static_cast<int>(byte));
    return digits;
  };
  const auto word = [](int value) { return text("{:x}.0.0.0.0.0.0.0.", value); };
  const std::string view = word(0) + "1.0.";
  const random::Curand curand{x, random::Engine::scrambled_sobol, random::Distribution::normal,
                              random::Key{4, 5}};
  EXPECT_EQ(hex_of([&](Recorder& to) { Definition<random::Curand>::fields(to, curand); }),
            view + "3.2." + word(4) + word(5));
  PackedMap map{7, {x, {1, 2, 3, 4, 5, 6, 7, 9}, jit::Swizzle::bytes64}};
  std::string box;
  for (const int each : {1, 2, 3, 4, 5, 6, 7, 9, 8}) box += word(each);
  EXPECT_EQ(hex_of([&](Recorder& to) { map.fields(to); }), "7.0.0.0." + view + box + "2.");
}

TEST_F(Formats, StoredEnumeratorsKeepTheirNumbers) {
  // The samples hold all other opcodes. A new one goes after `connect`.
  expect_numbered({Opcode::touch, Opcode::time, Opcode::check}, 8);
  expect_numbered({Opcode::discrete, Opcode::curand, Opcode::lu}, 68);
  expect_numbered({Opcode::elementwise, Opcode::einsum_by_cutensor, Opcode::permute_by_cutensor,
                   Opcode::reduce_by_cutensor, Opcode::elementwise_by_cutensor, Opcode::call,
                   Opcode::all_reduce, Opcode::broadcast, Opcode::reduce_to_root,
                   Opcode::all_gather, Opcode::reduce_scatter, Opcode::all_to_all, Opcode::send,
                   Opcode::receive, Opcode::group, Opcode::connect},
                  89);
  expect_numbered({DType::f64, DType::f32, DType::f16, DType::bf16, DType::f8e4m3, DType::f8e5m2,
                   DType::complex64, DType::complex128, DType::i8, DType::u8, DType::i32,
                   DType::u32, DType::i64, DType::u64, DType::boolean});
  expect_numbered(
      {ErrorKind::invalid_argument, ErrorKind::unsupported,       ErrorKind::unavailable,
       ErrorKind::out_of_memory,    ErrorKind::compile_error,     ErrorKind::library_error,
       ErrorKind::numerical,        ErrorKind::invalid_data,      ErrorKind::fault,
       ErrorKind::timeout,          ErrorKind::deadline_exceeded, ErrorKind::cancelled,
       ErrorKind::device_lost,      ErrorKind::stale_buffer,      ErrorKind::device_failed,
       ErrorKind::closed,           ErrorKind::would_deadlock,    ErrorKind::overloaded,
       ErrorKind::aborted,          ErrorKind::exception});
  expect_numbered({Placement::device, Placement::sealed, Placement::managed});
  expect_numbered({Access::read, Access::write, Access::update}, 1);
  expect_numbered({Location::device, Location::host});
  expect_numbered({jit::Format::cpp, jit::Format::ptx, jit::Format::cubin});
  expect_numbered(
      {jit::Swizzle::none, jit::Swizzle::bytes32, jit::Swizzle::bytes64, jit::Swizzle::bytes128});
  expect_numbered({blas::Triangle::lower, blas::Triangle::upper});
  expect_numbered({blas::Side::left, blas::Side::right});
  expect_numbered(
      {blaslt::Activation::identity, blaslt::Activation::relu, blaslt::Activation::gelu_tanh});
  expect_numbered({dnn::Function::identity, dnn::Function::relu, dnn::Function::gelu,
                   dnn::Function::gelu_tanh, dnn::Function::sigmoid, dnn::Function::tanh,
                   dnn::Function::silu, dnn::Function::softplus, dnn::Function::elu});
  expect_numbered({dnn::Pool::max, dnn::Pool::average, dnn::Pool::average_unpadded});
  expect_numbered({fft::Norm::backward, fft::Norm::ortho, fft::Norm::forward});
  expect_numbered({random::Engine::xorwow, random::Engine::mrg32k3a, random::Engine::sobol,
                   random::Engine::scrambled_sobol});
  expect_numbered(
      {random::Distribution::bits, random::Distribution::uniform, random::Distribution::normal});
  expect_numbered(
      {solver::Operation::none, solver::Operation::transpose, solver::Operation::adjoint});
  expect_numbered({tensor::Operation::add, tensor::Operation::multiply, tensor::Operation::max,
                   tensor::Operation::min});
}

TEST_F(Formats, AJournalOfALaterVersionIsNamedAsOne) {
  const std::string words =
      text("version {}, and this release reads 1 to {}", version + 1, version);
  const test::TemporaryDirectory directory;
  const std::string path = directory.path() / "later";
  std::filesystem::copy(fixture("collectives", version, "sqlite"), path);
  // The last byte of SQLite's user_version.
  std::fstream(path).seekp(63).put(version + 1);
  EXPECT_TRUE(throws([&] { open_journal(path); }, ErrorKind::invalid_data, {path, words}));

  // Only the first field of its opening is known to stay.
  EXPECT_TRUE(throws([&] { replayed({with_checksum(Opening::kind, Bytes{0x81, version + 1})}); },
                     ErrorKind::invalid_data, {words}));
}

// Each has a right checksum.
TEST_F(Formats, ARecordThatMakesNoSenseIsInvalidData) {
  const auto rejects = [](const Records& records, std::string_view words) {
    return throws([&] { replayed(records); }, ErrorKind::invalid_data, {"record", words});
  };
  // Arrays, strings without a length and tags all nest. The last is an array of 3e38.
  for (const Bytes& cbor : {Bytes(1 << 20, 0x81), Bytes(1 << 20, 0x7f), Bytes(1 << 20, 0xc6),
                            Bytes{0x81, 0xfa, 0x7f, 0x7f, 0, 0}})
    EXPECT_TRUE(rejects({with_checksum(Opening::kind, cbor)}, "CBOR that no journal has"));
  EXPECT_TRUE(rejects({encode(Opening{version, "abacus"})}, "is not a device"));

  const auto with_transfers = [&](const std::function<void(Commands&)>& change) {
    Records records = stored("journal");
    for (JournalRecord& record : records) {
      if (record.kind != Commands::kind) continue;
      auto commands = decode<Commands>(record);
      if (commands.operands.back().memory != 0) continue;
      change(commands);
      record = encode(commands);
      break;
    }
    return records;
  };
  EXPECT_TRUE(rejects(with_transfers([](Commands& c) { c.operands[1].offset = 1 << 20; }),
                      "reaches outside"));
  EXPECT_TRUE(rejects(with_transfers([](Commands& c) { c.operands.back().memory = 1; }),
                      "does not reach the host"));
  EXPECT_TRUE(rejects(with_transfers([](Commands& c) { c.filling = 1; }), "does not use"));
}

TEST_F(Formats, TheCheckpointOfEachVersionOpensWholeAndTrainsOn) {
  const int latest = checkpoint_version();
  const auto [network, step] = fixtures::make_training();
  for (int each = 1; each <= latest; ++each) {
    Parameters parameters = load_checkpoint(fixture("checkpoint", each, "safetensors"), network);
    for (const auto& [name, tensor] : fixtures::one_of_each_dtype()) {
      EXPECT_TRUE(parameters.at(name) == tensor) << name;
      parameters.erase(name);
    }
    EXPECT_EQ(parameters.size(), network.parameters().size());
    // The second loss also depends on the optimizers' states.
    for (const double loss : {17.510946273803711, 12.003351211547852})
      EXPECT_EQ(network.interpret(step, parameters)[0].item<float>(), loss);
  }
}

}  // namespace
}  // namespace outlive::detail::journal
