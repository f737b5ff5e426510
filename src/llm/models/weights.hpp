#pragma once

#include <set>

#include <outlive/device.hpp>

#include "io/stored_tensor.hpp"

namespace outlive::detail::llm {

// The tensors in a model's folder. An architecture asks for them by name, and only then are they
// read. Names leave out the "model." or "transformer." that most files start them with.
class Weights {
 public:
  // One tensor of the files, and the shape that the settings give it.
  struct Part {
    std::string name;
    Shape shape;
  };

  using Progress = std::function<void(std::int64_t loaded, std::int64_t total)>;

  explicit Weights(const std::filesystem::path& folder);

  // That of the largest tensor.
  DType stored_dtype() const;

  bool has(const std::string& name) const { return tensors_.contains(name); }

  // Forgets `copy` if it holds the same as `original`.
  void drop_if_same(const std::string& copy, const std::string& original);

  // Notes an array that is made of `parts`, one after another along their first axis, and returns
  // its name and its shape. Throws if a part is missing or has another shape.
  Part ask_for(const std::vector<Part>& parts);

  // Throws if the files hold a tensor that nobody asked for, since a model that ignored it would
  // compute something else.
  void require_all_used() const;

  // The elements of all tensors.
  std::int64_t elements() const;

  // Uploads what was asked for into sealed memory, holding one array on the host at a time.
  std::map<std::string, View> load(const Device& device, DType dtype,
                                   const Progress& progress) const;

 private:
  std::string path_;
  StoredTensors tensors_;
  std::map<std::string, std::vector<Part>> arrays_;
  std::set<std::string> used_;
};

}  // namespace outlive::detail::llm
