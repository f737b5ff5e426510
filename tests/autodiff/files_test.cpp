// Damaged files. tests/reference/test_files.py has the sound ones.

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <fstream>

#include "autodiff/cases/cases.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

class Files : public testing::Test {
 public:
  std::string contents() const {
    std::ifstream stream(path);
    return {std::istreambuf_iterator<char>(stream), {}};
  }

  // With one piece of `good` replaced by another.
  static std::string changed(const std::string& good, const std::string& from,
                             const std::string& to) {
    return std::string(good).replace(good.find(from), from.size(), to);
  }

  testing::AssertionResult rejects(const auto& read, const std::string& bytes, Words words) const {
    std::ofstream(path) << bytes;
    const auto names_the_file =
        throws([&] { read(path); }, ErrorKind::invalid_data, {path.c_str()});
    return names_the_file ? throws([&] { read(path); }, ErrorKind::invalid_data, words)
                          : names_the_file;
  }

  // No cut and no changed byte may do worse than throw.
  void expect_robust(const auto& read, const std::string& good) const {
    for (std::size_t size = 0; size < good.size(); ++size)
      EXPECT_TRUE(rejects(read, good.substr(0, size), {"cut short"})) << size;
    std::mt19937 random(1);
    for (int round = 0; round < 2000; ++round) {
      std::string bytes = good;
      bytes[random() % bytes.size()] =
          round % 2 == 0 ? static_cast<char>(random()) : good[random() % good.size()];
      std::ofstream(path) << bytes;
      try {
        read(path);
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), ErrorKind::invalid_data) << error.what();
      }
    }
  }

  TemporaryDirectory directory;
  std::filesystem::path path = directory.path() / "é file";
};

TEST_F(Files, ADamagedCheckpointNamesTheTensorAndTheCause) {
  const Parameters parameters{{"bias", std::vector<float>{1, 2}},
                              {"weight", Tensor::filled(DType::f32, {2, 3}, 1)}};
  save_checkpoint(path, parameters);
  const std::string good = contents();
  Tape tape;
  tape.parameter("weight", parameters.at("weight"));
  const Network network = std::move(tape).finish();
  const auto load = [&](const std::filesystem::path& file) {
    return load_checkpoint(file, network);
  };
  EXPECT_EQ(load(path), parameters);

  EXPECT_TRUE(rejects(load, good.substr(0, good.size() - 1), {"cut short", R"("weight")"}));
  EXPECT_TRUE(rejects(load, good + "xx", {"oversized", "2 bytes", R"("weight")"}));
  EXPECT_TRUE(
      rejects(load, changed(good, "[2,3]", "[2,4]"), {R"("weight")", "f32[2, 4] takes 32 bytes"}));
  EXPECT_TRUE(rejects(load, changed(good, "[2,3]", "[3,2]"),
                      {R"("weight")", "must be f32[2, 3]", "f32[3, 2]"}));
  EXPECT_TRUE(rejects(load, changed(good, "[2,3]", "[-60]"), {R"("weight")", "whole number"}));
  EXPECT_TRUE(rejects(load, changed(good, "weight", "height"), {R"("weight" is missing)"}));
  EXPECT_TRUE(rejects(load, changed(good, "F32", "I16"), {R"("bias")", "I16"}));
  EXPECT_TRUE(
      rejects(load, changed(good, "[8,32]", "[4,28]"), {R"("weight")", "starts at byte 4"}));
  EXPECT_TRUE(rejects(load, changed(good, R"(:"1")", R"(:"2")"), {R"(version "2")"}));
  EXPECT_TRUE(rejects(load, "version https://git-lfs", {"not a safetensors file"}));
  const std::string deep = R"({"a":)" + std::string(100'000, '[') + std::string(100'000, ']') + '}';
  const Tensor length = std::uint64_t{deep.size()};
  EXPECT_TRUE(rejects(load,
                      std::string(reinterpret_cast<const char*>(length.bytes().data()), 8) + deep,
                      {R"("a")"}));
  expect_robust(load, good);
}

TEST_F(Files, ADamagedNpyNamesTheCause) {
  write_npy(path, Tensor::filled(DType::f32, {2, 3}));
  const std::string good = contents();
  EXPECT_TRUE(rejects(read_npy, good + 'x', {"1 bytes past", "f32[2, 3]"}));
  EXPECT_TRUE(rejects(read_npy, changed(good, "<f4", "|O8"), {"|O8"}));
  EXPECT_TRUE(rejects(read_npy, changed(good, "(2, 3, ), }          ", "(999999999999,9), }  "),
                      {"cut short", "f32[999999999999, 9]"}));
  EXPECT_TRUE(rejects(read_npy, changed(good, "(2, 3, )", "(2, -3,)"), {"negative"}));
  EXPECT_TRUE(rejects(read_npy, "PK\3\4 is how a .npz starts", {"not a .npy"}));
  expect_robust(read_npy, good);
}

TEST_F(Files, OneThatIsLargerThanTheMachineIsRefusedUnread) {
  write_npy(path, Tensor::filled(DType::f32, {2, 3}));
  struct sysinfo machine{};
  ::sysinfo(&machine);
  // A hole, which takes no room on the disk.
  std::filesystem::resize_file(path, 2 * (machine.totalram + machine.totalswap) * machine.mem_unit);
  EXPECT_TRUE(throws([&] { read_npy(path); }, ErrorKind::out_of_memory, {path.c_str(), "memory"}));
  EXPECT_TRUE(throws([&] { read_safetensors(path); }, ErrorKind::out_of_memory, {path.c_str()}));
}

TEST_F(Files, AFileThatIsReplacedKeepsItsPermissionsAndLinks) {
  namespace fs = std::filesystem;
  const fs::perms secret = fs::perms::owner_read | fs::perms::owner_write;
  const fs::path link = directory.path() / "latest";
  write_npy(path, 1);
  fs::permissions(path, secret);
  fs::create_symlink(path, link);
  write_npy(link, 2);
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(read_npy(path), Tensor(2));
  EXPECT_EQ(fs::status(path).permissions(), secret);
}

TEST_F(Files, AWriteThatFailsLeavesWhatWasThere) {
  save_checkpoint(path, {{"a", 1}});
  const std::string good = contents();
  EXPECT_REFUSED(save_checkpoint(path, {{"\xff", 1}}), "UTF-8");
  EXPECT_REFUSED(save_checkpoint(path, {{"z", std::complex<double>()}}), R"("z")", "complex128");
  EXPECT_TRUE(throws([&] { write_npy(path, BFloat16(1)); }, ErrorKind::unsupported, {"bf16"}));
  std::filesystem::create_directory(directory.path() / "folder");
  EXPECT_TRUE(throws([&] { write_npy(directory.path() / "folder", 1); }, ErrorKind::unavailable,
                     {"folder"}));
  EXPECT_TRUE(
      throws([&] { read_npy(directory.path() / "absent"); }, ErrorKind::unavailable, {"absent"}));
  const std::filesystem::path pipe = directory.path() / "pipe";
  ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_TRUE(throws([&] { write_npy(pipe, 1); }, ErrorKind::unavailable, {"not a regular file"}));
  EXPECT_EQ(contents(), good);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(directory.path()), {}), 3);
}

}  // namespace
}  // namespace outlive::test
