#include "cli/checkpoint_writer.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

namespace outlive::cli {
namespace {

namespace fs = std::filesystem;

// Makes an empty file with a name of its own.
std::string new_file_in(const fs::path& folder) {
  constexpr std::string_view extension = ".safetensors";
  std::string path = (folder / "outlive-XXXXXX").string() + std::string(extension);
  const int file = ::mkstemps(path.data(), extension.size());
  if (file < 0)
    throw std::system_error(errno, std::generic_category(), "cannot write in " + folder.string());
  ::close(file);
  return path;
}

// These are the reasons for which rename(2) fails on a file in a folder that can be written.
void require_replaceable(const fs::path& path) {
  if (!is_regular_file(path)) throw std::runtime_error("it is not a regular file");
  struct statx file{};
  struct stat folder{};
  if (::statx(AT_FDCWD, path.c_str(), 0, STATX_UID, &file) != 0 ||
      ::stat(path.parent_path().c_str(), &folder) != 0)
    throw std::system_error(errno, std::generic_category());
  if ((file.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0)
    throw std::runtime_error("the file is a mount point; mount its folder instead");
  if ((file.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND)) != 0)
    throw std::runtime_error("the file is immutable");
  const uid_t user = ::geteuid();
  if ((folder.st_mode & S_ISVTX) != 0 && user != 0 && user != file.stx_uid && user != folder.st_uid)
    throw std::runtime_error("the file is another user's, in a shared folder");
}

// Only a real write shows a full disk, a quota or a name that the file system does not take.
void try_writing(const std::string& path, const Checkpoint& trial) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) {
    write_checkpoint(path, trial);
    fs::remove(fs::canonical(path));
    return;
  }
  const fs::path existing = fs::canonical(path);
  require_replaceable(existing);
  const std::string beside = new_file_in(existing.parent_path());
  try {
    write_checkpoint(beside, trial);
  } catch (const Error&) {
    fs::remove(beside, ignored);
    throw;
  }
  fs::remove(beside);
}

}  // namespace

CheckpointWriter::CheckpointWriter(std::string path, std::chrono::duration<double> period,
                                   const Checkpoint& trial)
    : path_(std::move(path)), period_(period) {
  try {
    try_writing(path_, trial);
  } catch (const std::exception& error) {
    throw std::runtime_error("--checkpoint " + path_ + " cannot be used: " + error.what());
  }
}

void CheckpointWriter::write_on_the_way(const Checkpoint& checkpoint, const Progress& progress) {
  try {
    write_checkpoint(path_, checkpoint);
    failing_ = false;
  } catch (const Error& error) {
    if (!std::exchange(failing_, true)) {
      progress.say("");
      std::cerr << "outlive: " << error.what() << "; training goes on, and will try again\n";
    }
  }
  last_write_ = Clock::now();
}

void CheckpointWriter::write_last(const Checkpoint& checkpoint) const {
  try {
    write_checkpoint(path_, checkpoint);
  } catch (const Error& error) {
    std::string report = error.what();
    try {
      const std::string rescue = new_file_in(fs::temp_directory_path());
      write_checkpoint(rescue, checkpoint);
      report += "; the checkpoint is in " + rescue + " instead";
    } catch (const std::exception& again) {
      report += std::string("; a temporary file failed too: ") + again.what();
    }
    throw std::runtime_error(report);
  }
}

}  // namespace outlive::cli
