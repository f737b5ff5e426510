// What holds for all libraries together.

#include <set>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/samples.hpp"

namespace outlive::test {
namespace {

class Libraries : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Libraries);

Future<void> submit(const Device& device, const LibrarySample& sample) {
  Job job;
  sample.add_to(job);
  return device.submit(std::move(job));
}

TEST_P(Libraries, EachServesAgainAfterAFault) {
  const Device device = open();
  const std::vector<LibrarySample> all = library_samples(device);
  // First with spares that have rehearsed, and then with whatever is there.
  for (int faults = 0; faults <= 2; ++faults) {
    if (faults == 1) await_spares(device);
    if (faults > 0) {
      ASSERT_TRUE(fails(device.submit(null_store(device)), ErrorKind::fault));
    }
    for (const LibrarySample& sample : all) {
      sample.spoil(device);
      submit(device, sample);
    }
    for (const LibrarySample& sample : all)
      EXPECT_TRUE(sample.is_right(device)) << faults << " faults";
  }
  EXPECT_EQ(device.health().generation, 2);

  std::set<Library> idle;
  for (const ManifestEntry& entry : device.manifest()) idle.insert(entry.library);
  for (const ManifestEntry& entry : device.manifest()) {
    if (entry.served > 0) idle.erase(entry.library);
  }
  EXPECT_EQ(idle, (std::set{Library::cutensor, Library::custom, Library::collective}));
}

TEST_P(Libraries, ACommandThatWaitsForItsStreamHoldsUpNoOtherStream) {
  const Device& device = shared();
  const View a = device.upload(std::vector<float>{3, 0, 0, 2}).view({2, 2});
  const solver::Svd svd{.a = a, .s = device.alloc(DType::f32, {2})};
  const View weights = sealed_weights(device);
  // Loading a kernel can wait for the whole card, so everything has run once.
  device.submit(svd).get();
  Request first(device, weights, 1);
  device.submit(std::move(first.job)).get();
  Request passing(device, weights, 2);

  const Future<void> delayed = device.submit(trusted(delay_on(device, a, 1500ms)));
  const Future<void> behind = device.submit(svd);
  device.submit(std::move(passing.job));
  EXPECT_EQ(passing.answer.get(), passing.expected);
  EXPECT_FALSE(delayed.ready());
  behind.get();
  EXPECT_NEAR(device.download<float>(svd.s).get()[0], 3, 1e-5);
}

}  // namespace
}  // namespace outlive::test
