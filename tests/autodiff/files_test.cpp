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

  static Parameters load_any(const std::filesystem::path& file) {
    return load_checkpoint(file, Tape().finish());
  }

  // It makes a new file, since ext4 would flush one that was truncated.
  void write(const std::string& bytes) const {
    std::filesystem::remove(path);
    std::ofstream(path) << bytes;
  }

  // With one piece of `good` replaced by another.
  static std::string changed(const std::string& good, const std::string& from,
                             const std::string& to) {
    return std::string(good).replace(good.find(from), from.size(), to);
  }

  testing::AssertionResult rejects(const auto& read, const std::string& bytes, Words words) const {
    write(bytes);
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
      write(bytes);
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
  // Version 1 has no checksums, which would find most of this first.
  write_safetensors(path, {parameters, {{"outlive_checkpoint", "1"}}});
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
  EXPECT_TRUE(rejects(load, changed(good, R"(:"1")", R"(:"3")"), {R"(version "3")", "1 to 2"}));
  EXPECT_TRUE(rejects(load, changed(good, R"(:"1")", R"(:"2")"), {"lost the checksums"}));
  const std::string deep = R"({"a":)" + std::string(100'000, '[') + std::string(100'000, ']') + '}';
  const Tensor length = std::uint64_t{deep.size()};
  EXPECT_TRUE(rejects(load,
                      std::string(reinterpret_cast<const char*>(length.bytes().data()), 8) + deep,
                      {R"("a")"}));
  expect_robust(load, good);
}

TEST_F(Files, ACheckpointWithAPageOfZerosNamesTheTensor) {
  save_checkpoint(path, {{"a", Tensor::filled(DType::f32, {4096}, 1)},
                         {"b", Tensor::filled(DType::f32, {4096}, 2)},
                         {"c", Tensor::filled(DType::f32, {4096}, 3)}});
  const std::string good = contents();
  const auto zeroed = [&](std::size_t page) {
    return std::string(good).replace(page * 4096, 4096, 4096, '\0');
  };
  EXPECT_TRUE(rejects(load_any, zeroed(6), {R"(tensor "b")", "checksum"}));
  EXPECT_TRUE(rejects(read_safetensors, zeroed(10), {R"(tensor "c")", "checksum"}));
  EXPECT_TRUE(rejects(load_any, zeroed(0), {"starts with zeros"}));
}

TEST_F(Files, NoFlippedBitChangesWhatACheckpointLoads) {
  const Parameters parameters{{"a", std::vector<float>{1, 2}},
                              {"b", Tensor::filled(DType::i32, {2, 1}, 7)},
                              {"none", Tensor::filled(DType::f32, {0, 3})}};
  save_checkpoint(path, parameters);
  const std::string good = contents();
  for (std::size_t bit = 0; bit < good.size() * 8; ++bit) {
    std::string bytes = good;
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ 1 << bit % 8);
    write(bytes);
    try {
      EXPECT_EQ(load_any(path), parameters) << bytes;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::invalid_data) << error.what();
    }
  }
  EXPECT_TRUE(rejects(load_any, changed(good, "I32", "F32"), {R"("b")", "checksum"}));
  EXPECT_TRUE(rejects(load_any, changed(good, "[2,1]", "[1,2]"), {R"("b")", "checksum"}));
}

TEST_F(Files, ACheckpointThatIsEditedAndWrittenGetsNewChecksums) {
  save_checkpoint(path, {{"a", 1}, {"b", 2}});
  Safetensors edited = read_safetensors(path);
  edited.tensors = {{"a", 3}, {"c", 4}};
  edited.metadata["note"] = "pruned";
  write_safetensors(path, edited);
  EXPECT_EQ(load_any(path), edited.tensors);
  EXPECT_TRUE(rejects(load_any, changed(contents(), "pruned", "primed"), {R"(metadata "note")"}));
}

TEST_F(Files, AFileOfAnotherKindIsNamedForWhatItIs) {
  using namespace std::string_literals;  // NOLINT(google-build-using-namespace)
  const std::string rest(200, 'x');
  for (const auto& [start, words] : std::vector<std::pair<std::string, std::string>>{
           {"version https://git-lfs.github.com/spec/v1\noid sha256:", "git lfs pull"},
           {"/annex/objects/SHA256E-s", "git annex get"},
           {"PK\3\4\0\0\x08\x08"s, "PyTorch .bin"},
           {"PK\3\4\0\0\0\0"s, "PyTorch .bin"},  // This could be a header's length.
           {"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", "pickle"},
           {"GGUF\3\0\0\0"s, "GGUF"},
           {"\x89HDF\r\n\x1a\n", "HDF5"},
           {"\x1f\x8b\x08\0\0\0\0\0"s, "gzip"},
           {"<!DOCTYPE html>", "web page"},
           {"\xff\xfe{\0\n\0 \0"s, "UTF-16"}}) {
    EXPECT_TRUE(rejects(load_any, start + rest, {"not a safetensors file but", words}));
    EXPECT_TRUE(rejects(read_npy, start + rest, {"not a .npy file but", words}));
  }
  EXPECT_TRUE(rejects(load_any, R"({"model_type": "gpt2"})", {"JSON", "weight_map"}));
  EXPECT_TRUE(rejects(load_any, "Entry not found", {"not a safetensors file"}));
  write_npy(path, 1);
  EXPECT_TRUE(rejects(load_any, contents(), {"read_npy"}));
  EXPECT_TRUE(throws([&] { load_any(directory.path()); }, ErrorKind::invalid_data, {"folder"}));
}

TEST_F(Files, OneWhoseLengthLooksLikeAnotherKindIsStillSafetensors) {
  // These lengths start with a brace, a space and a brace, and as a pickle does.
  for (const std::uint64_t length : {0x7b, 0x7b20, 0x280}) {
    std::string header = R"({"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})";
    header.resize(length, ' ');
    std::ofstream(path).write(reinterpret_cast<const char*>(&length), 8) << header << '\7';
    EXPECT_EQ(load_any(path), (Parameters{{"a", std::uint8_t{7}}}));
  }
}

TEST_F(Files, AnIndexLoadsItsShardsThroughTheLinksOfAHubsCache) {
  namespace fs = std::filesystem;
  const fs::path blobs = directory.path() / "blobs";
  const fs::path model = directory.path() / "snapshots/main";
  fs::create_directories(blobs);
  fs::create_directories(model / "more");
  // The index says which "b" counts, and does not mention "d".
  write_safetensors(blobs / "1", {{{"a", 1}, {"b", -1}}, {{"format", "pt"}, {"part", "1"}}});
  write_safetensors(blobs / "2",
                    {{{"b", 2}, {"c", 3}, {"d", 4}}, {{"format", "pt"}, {"part", "2"}}});
  fs::create_symlink("../../blobs/1", model / "é 1.safetensors");
  fs::create_symlink("../../../blobs/2", model / "more/2.safetensors");
  fs::create_symlink("../../blobs/0", model / "index.json");
  for (const char* start : {"", "\xef\xbb\xbf\r\n"}) {
    std::ofstream(blobs / "0") << start << R"({"metadata": {"total_size": 16}, "weight_map": {
        "a": "\u00e9 1.safetensors", "b": "more/2.safetensors", "c": "./more/2.safetensors"}})";
    const Safetensors all = read_safetensors(model / "index.json");
    EXPECT_EQ(all.tensors, (Parameters{{"a", 1}, {"b", 2}, {"c", 3}, {"d", 4}}));
    EXPECT_EQ(all.metadata, (std::map<std::string, std::string>{{"format", "pt"}}));
    EXPECT_EQ(load_any(model / "index.json"), all.tensors);
  }
}

TEST_F(Files, ABadIndexOrShardIsNamed) {
  const std::filesystem::path outside = directory.path() / "outside";
  const std::filesystem::path folder = directory.path() / "model";
  std::filesystem::create_directory(folder);
  path = folder / "index.json";
  save_checkpoint(outside, {{"a", 1}});
  save_checkpoint(folder / "1", {{"a", 1}, {"x", 1}});
  save_checkpoint(folder / "2", {{"b", 2}, {"x", 2}});
  const auto index = [](const std::string& of_a, const std::string& more = "") {
    return R"({"weight_map": {"a": ")" + of_a + '"' + more + "}}";
  };
  for (const std::string& name : std::vector<std::string>{"../outside", "./../outside", outside, "",
                                                          R"(1\u0000)", R"(\u001b)"})
    EXPECT_TRUE(rejects(load_any, index(name), {R"(tensor "a")", "within the index's folder"}));
  EXPECT_TRUE(rejects(load_any, index("3"), {R"(shard "3")", "No such file"}));
  EXPECT_TRUE(rejects(load_any, index("2"), {R"("a")", R"(shard "2")", "does not hold"}));
  EXPECT_TRUE(rejects(load_any, index("1", R"(, "b": "2")"), {R"("x")", "another shard"}));
  EXPECT_TRUE(rejects(load_any, index("1", R"(, "b": 2)"), {R"("b")", "not a file's name"}));
  EXPECT_TRUE(rejects(load_any, index("1").substr(0, 20), {"not valid JSON", "column 21"}));
  EXPECT_TRUE(rejects(load_any, index("index.json"), {"not a safetensors file"}));
  EXPECT_TRUE(rejects(load_any, R"({"weight_map": {}})", {"weight_map"}));

  std::ofstream(path) << index("1", R"(, "b": "2", "x": "2")");
  EXPECT_EQ(load_any(path), (Parameters{{"a", 1}, {"b", 2}, {"x", 2}}));
  const std::string shard = folder / "2";
  const auto names_the_shard = [&](std::string_view cause) {
    return throws([&] { load_any(path); }, ErrorKind::invalid_data, {shard, cause});
  };
  std::fstream(shard).seekp(-1, std::ios::end).put(1);
  EXPECT_TRUE(names_the_shard(R"("x" does not match its checksum)"));
  write_safetensors(shard, {{{"b", 2}, {"x", 2}}, {{"outlive_checkpoint", "3"}}});
  EXPECT_TRUE(names_the_shard(R"(version "3")"));
  std::ofstream(shard) << "version https://git-lfs.github.com/spec/v1\n";
  EXPECT_TRUE(names_the_shard("Git LFS"));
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

  // Each of these shards would fit.
  const std::filesystem::path index = directory.path() / "index.json";
  std::filesystem::resize_file(path, std::filesystem::file_size(path) / 3);
  std::filesystem::create_symlink(path, directory.path() / "2");
  std::ofstream(index) << R"({"weight_map": {"a": "é file", "b": "2"}})";
  EXPECT_TRUE(throws([&] { read_safetensors(index); }, ErrorKind::out_of_memory, {index.c_str()}));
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

  // A link may lead to a file that is yet to be written.
  fs::remove(path);
  write_npy(link, 3);
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(read_npy(path), Tensor(3));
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
