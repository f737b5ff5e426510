#include "io/other_formats.hpp"

#include "core/format.hpp"

namespace outlive::detail {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

struct OtherFormat {
  std::string_view start;
  std::string_view description;
};

constexpr std::string_view web_page =
    "a web page, as a download gives after an error or in place of a file's preview; download the "
    "file itself";
constexpr std::string_view python_pickle =
    "a pickle, such as an older PyTorch .bin or .pt, which can run code when it is loaded; convert "
    "it with safetensors.torch.save_file";
constexpr std::string_view utf16_text =
    "UTF-16 text; if it is an index of shards, save it as UTF-8";

constexpr OtherFormat other_formats[] = {
    {"version https://git-lfs",
     "a Git LFS pointer; fetch the file that it stands for with `git lfs pull`"},
    {"/annex/objects/",
     "a git-annex pointer; fetch the file that it stands for with `git annex get`"},
    {"PK\3\4",
     "a zip archive, such as a PyTorch .bin or .pt or a NumPy .npz; convert PyTorch's with "
     "safetensors.torch.save_file, and unzip NumPy's"},
    {"\x80\x02", python_pickle},
    {"\x80\x03", python_pickle},
    {"\x80\x04", python_pickle},
    {"\x80\x05", python_pickle},
    {"GGUF", "a GGUF file; use the model's safetensors"},
    {"\x89HDF", "an HDF5 file, such as a Keras .h5; convert it with h5py"},
    {"\x93NUMPY", "a .npy file; read it with read_npy or numpy.load"},
    {"\x1f\x8b\x08", "compressed with gzip; unpack it with gunzip"},
    {"<!DOCTYPE", web_page},
    {"<!doctype", web_page},
    {"<html", web_page},
    {"\xff\xfe", utf16_text},
    {"\xfe\xff", utf16_text},
    {"\0\0\0\0\0\0\0\0"sv,
     "one that starts with zeros, as after a crash or an unfinished download; use another copy"}};

}  // namespace

void reject_other_format(const InputFile& file, std::string_view wanted) {
  const std::string start = file.start(32);
  for (const OtherFormat& other : other_formats) {
    if (start.starts_with(other.start))
      file.reject(text("it is not {} but {}", wanted, other.description));
  }
}

}  // namespace outlive::detail
