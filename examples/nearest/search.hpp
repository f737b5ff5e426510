#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <outlive/outlive.hpp>

#include "../common/idx.hpp"

namespace nearest {

// Finds each query's nearest reference by Euclidean distance; of equal ones, the first.
class Search {
 public:
  static constexpr std::int64_t max_batch = 500;

  // Uploads and seals the references. Nothing uploads them again, whatever faults follow.
  Search(outlive::Device device, const examples::Images& references);

  // The index of a reference for each image in `pixels`.
  outlive::Future<std::vector<int>> submit(std::span<const std::uint8_t> pixels) const;

 private:
  outlive::Device device_;
  std::int64_t count_;
  std::int64_t size_;
  outlive::View references_;
  outlive::View norms_;
  outlive::View queries_;
  outlive::View products_;
  outlive::View candidates_;
  outlive::Buffer<int> winners_;
  outlive::jit::Kernel argmin_of_chunk_;
  outlive::jit::Kernel argmin_;
};

}  // namespace nearest
