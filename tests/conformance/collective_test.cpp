#include <gmock/gmock.h>

#include <csignal>
#include <numeric>

#include "conformance/ranks.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using namespace collective;  // NOLINT(google-build-using-namespace)
using testing::Each;
using testing::HasSubstr;
using Ints = std::vector<int>;

class Collectives : public OnEachRank {
 protected:
  static Ints counting(int first, int count) {
    Ints all(count);
    std::iota(all.begin(), all.end(), first);
    return all;
  }

  static Ints ints(const World& world, const View& view) {
    return world.device().download<int>(view).get();
  }

  // Of a 1 from each rank.
  static Future<Ints> head_count(const World& world, const SubmitOptions& options = {}) {
    const View one = world.device().alloc<int>(1);
    Job job = job_of(Fill{one, 1}, AllReduce{world, one, one});
    EXPECT_FALSE(job.replayable());
    Future<Ints> count = job.download<int>(one);
    world.device().submit(std::move(job), options);
    return count;
  }

  static void expect_it_works_after_a_rebuild(const World& world) {
    const std::uint64_t before = world.epoch();
    world.rebuild().get();
    EXPECT_GT(world.epoch(), before);
    EXPECT_THAT(head_count(world).get(), Each(world.size()));
    EXPECT_THAT(world.gather(static_cast<std::int64_t>(world.epoch())).get(), Each(world.epoch()));
    meet(world);
  }
};
OUTLIVE_ON_EACH_BACKEND(Collectives);

int term(int rank, int i) { return 1 + (rank * 2 + i) % 4; }

double reduced(Reduction reduction, int ranks, int i, bool integers) {
  double all = term(0, i);
  for (int rank = 1; rank < ranks; ++rank) {
    const double next = term(rank, i);
    all = reduction == Reduction::product ? all * next
          : reduction == Reduction::max   ? std::max(all, next)
          : reduction == Reduction::min   ? std::min(all, next)
                                          : all + next;
  }
  if (reduction != Reduction::average) return all;
  return integers ? std::trunc(all / ranks) : all / ranks;
}

TEST_P(Collectives, EachReductionInEachDtype) {
  on_each_rank([](const World& world) {
    const Device& device = world.device();
    const int count = 5 * world.size();
    Ints terms(count);
    for (int i = 0; i < count; ++i) terms[i] = term(world.rank(), i);
    const View source = device.upload(terms);
    for (const DType dtype : {DType::f64, DType::f32, DType::f16, DType::bf16, DType::i8, DType::u8,
                              DType::i32, DType::u32, DType::i64, DType::u64}) {
      for (const Reduction reduction : {Reduction::sum, Reduction::product, Reduction::max,
                                        Reduction::min, Reduction::average}) {
        const View from = device.alloc(dtype, {count});
        const View all = device.alloc(dtype, {count - 1});
        const View part = device.alloc(dtype, {5});
        device.submit(job_of(Cast{source, from},
                             AllReduce{world, from.view({count - 1}), all, reduction},
                             ReduceScatter{world, from, part, reduction},
                             Reduce{world, from, world.rank() == 1 ? from : View(), 1, reduction}));
        const auto expect = [&](const View& view, int first) {
          for (int i = first; const std::complex<double> value : values_of(device, view)) {
            const double wanted = reduced(reduction, world.size(), i++, dtype >= DType::i8);
            EXPECT_EQ(value.real(), Tensor(wanted).cast(dtype).item<double>())
                << to_string(dtype) << ' ' << static_cast<int>(reduction);
          }
        };
        expect(all, 0);
        expect(part, 5 * world.rank());
        if (world.rank() == 1) expect(from, 0);
      }
    }
  });
}

TEST_P(Collectives, BroadcastGatherAndAllToAllMoveEachElementToItsPlace) {
  on_each_rank([](const World& world) {
    const Device& device = world.device();
    const int rank = world.rank();
    const int size = world.size();
    const View data = device.upload(counting(100 * rank, 7));
    device.submit(Broadcast{world, data, 1});
    EXPECT_EQ(ints(world, data), counting(100, 7));

    const View all = device.alloc<int>(2 * size);
    device.submit(AllGather{world, device.upload(counting(2 * rank, 2), sealed), all});
    EXPECT_EQ(ints(world, all), counting(0, 2 * size));

    Ints sent;
    for (int peer = 0; peer < size; ++peer)
      sent.insert(sent.end(), {10 * peer + 2 * rank, 10 * peer + 2 * rank + 1});
    device.submit(AllToAll{world, device.upload(sent), all});
    EXPECT_EQ(ints(world, all), counting(10 * rank, 2 * size));

    // Each rank sends each as many elements as their ranks add up to, so rank 0 sends itself none.
    Ints uneven;
    Ints expected;
    std::vector<std::int64_t> counts;
    for (int peer = 0; peer < size; ++peer) {
      counts.push_back(rank + peer);
      uneven.insert(uneven.end(), rank + peer, 10 * rank + peer);
      expected.insert(expected.end(), rank + peer, 10 * peer + rank);
    }
    const View received = device.alloc<int>(expected.size());
    device.submit(AllToAll{world, device.upload(uneven), received, counts, counts});
    EXPECT_EQ(ints(world, received), expected);
    EXPECT_TRUE(device.submit(AllReduce{world, all.view({0}), all.view({0})}).result());
  });
}

// These are too large for any buffer between the ranks.
TEST_P(Collectives, AGroupSendsAroundARingAtOnce) {
  on_each_rank([](const World& world) {
    const Device& device = world.device();
    constexpr int count = 4 << 20;
    const int before = (world.rank() + world.size() - 1) % world.size();
    const View own = device.upload(counting(world.rank(), count));
    const View other = device.alloc<int>(count);
    const View greatest = device.alloc<int>(count);
    device.submit(
        Group{{Send{world, own, (world.rank() + 1) % world.size()},
               AllReduce{world, own, greatest, Reduction::max}, Receive{world, other, before}}});
    EXPECT_TRUE(ints(world, other) == counting(before, count));
    EXPECT_TRUE(ints(world, greatest) == counting(world.size() - 1, count));

    if (world.rank() == 0) device.submit(Send{world, own.view({3}), 1}).get();
    if (world.rank() != 1) return;
    device.submit(Receive{world, other.view({3}), 0});
    EXPECT_EQ(ints(world, other.view({3})), counting(0, 3));
  });
}

TEST_P(Collectives, WhenAWorkerDiesTheOthersAbortAndKeepTheirMemory) {
  on_each_rank([](const World& world) {
    const Device& device = world.device();
    const View kept = device.upload(Ints{4, 2});
    const View one = device.alloc<int>(1);
    const Graph graph = device.record(job_of(Fill{one, 1}, AllReduce{world, one, one}));
    device.submit(graph).get();
    EXPECT_FALSE(world.failure());
    meet(world);
    if (is_last(world)) {
      meet(world);
      kill_worker(device);
      EXPECT_TRUE(fails(head_count(world), ErrorKind::stale_buffer));
    } else {
      const Future<Ints> stuck = head_count(world);
      meet(world);
      EXPECT_TRUE(fails(stuck, ErrorKind::aborted));
      EXPECT_TRUE(fails(head_count(world), ErrorKind::aborted));
      EXPECT_EQ(ints(world, kept), (Ints{4, 2}));
      EXPECT_EQ(device.health().generation, 0);
    }
    EXPECT_TRUE(eventually([&] { return world.failure().has_value(); }));
    expect_it_works_after_a_rebuild(world);
    device.submit(graph);
    EXPECT_THAT(ints(world, one), Each(world.size()));
  });
}

TEST_P(Collectives, OneThatCannotRunOnOneRankEndsTheEpochOnAll) {
  on_each_rank([](const World& world) {
    const auto limit = is_last(world) ? std::optional(0ns) : std::nullopt;
    EXPECT_TRUE(fails(head_count(world, {.deadline = limit}),
                      limit ? ErrorKind::deadline_exceeded : ErrorKind::aborted));
    ASSERT_TRUE(eventually([&] { return world.failure().has_value(); }));
    EXPECT_THAT(world.failure()->what(), HasSubstr("a collective failed"));
    expect_it_works_after_a_rebuild(world);
  });
}

TEST_P(Collectives, NoRankSucceedsWithWhatAFailedCommandLeft) {
  on_each_rank([](const World& world) {
    const Device& device = world.device();
    for (const bool in_one_job : {false, true}) {
      // Only the last rank's matrix has no factor. The pause lets the worker get ahead.
      const View matrix = device.upload(std::array{is_last(world) ? -4.0F : 4.0F}).view({1, 1});
      const View factor = device.alloc(DType::f32, {1, 1});
      Job job = job_of(trusted(delay_on(device, matrix)),
                       solver::Cholesky{.a = matrix, .factor = factor});
      if (!in_one_job) device.submit(std::exchange(job, {}));
      job.add(AllReduce{world, factor, factor});
      EXPECT_TRUE(fails(device.submit(std::move(job)),
                        is_last(world) ? ErrorKind::numerical : ErrorKind::aborted));
      expect_it_works_after_a_rebuild(world);
    }
  });
}

TEST_P(Collectives, NoRankSucceedsWithAStrayStore) {
  on_each_rank([](const World& world) {
    const Device& device = world.device();
    const Buffer<float> own = device.alloc<float>(1);
    const Buffer<float> x = device.upload(std::array{1.0F});
    device.submit(AllReduce{world, x, x}).get();
    if (is_last(world)) device.submit(scribble(device, own, 500ms)).wait_for(100ms);
    EXPECT_FALSE(device.submit(AllReduce{world, x, x}).result().ok());
    meet(world);
  });
}

TEST_P(Collectives, ADeadlineEndsTheWaitForARankThatNeverComes) {
  on_each_rank([](const World& world) {
    if (!is_last(world)) {
      EXPECT_TRUE(fails(head_count(world, {.deadline = 100ms}), ErrorKind::deadline_exceeded));
    }
    meet(world);
    expect_it_works_after_a_rebuild(world);
    EXPECT_EQ(world.device().health().generation, 0);
  });
}

TEST_P(Collectives, AWorkerThatDoesNotAbortIsKilled) {
  on_each_rank(
      [](const World& world) {
        // A job whose memory the worker has yet to map would wait for the next worker.
        head_count(world).get();
        meet(world);
        if (is_last(world)) {
          freeze(world.device().health().worker_pid);
          const Future<Ints> stuck = head_count(world);
          world.abort("enough");
          EXPECT_TRUE(fails(stuck, ErrorKind::device_lost, {"still in a collective"}));
        }
        meet(world);
        ASSERT_TRUE(eventually([&] { return world.failure().has_value(); }));
        EXPECT_THAT(world.failure()->what(), HasSubstr("enough"));
        expect_it_works_after_a_rebuild(world);
        EXPECT_EQ(world.device().health().generation, is_last(world) ? 1 : 0);
      },
      {.abort_timeout = on_gpu() ? 3s : 1s});
}

TEST_P(Collectives, ARankThatLeavesEndsTheWorld) {
  on_each_rank(
      [](const World& world) {
        EXPECT_THAT(head_count(world).get(), Each(world.size()));
        meet(world);
        if (is_last(world)) return;
        EXPECT_TRUE(fails(head_count(world), ErrorKind::aborted));
        EXPECT_TRUE(fails(world.rebuild(), ErrorKind::unavailable, {"has left"}));
        EXPECT_TRUE(fails(world.gather(1), ErrorKind::unavailable));
      },
      {.abort_timeout = 2s});
}

TEST_P(Collectives, RanksThatDisagreeGetAnError) {
  if (on_gpu()) GTEST_SKIP() << "NCCL does not check";
  on_each_rank([](const World& world) {
    const View x = world.device().alloc<int>(is_last(world) ? 8 : 9);
    const Result<void> result = world.device().submit(AllReduce{world, x, x}).result();
    const bool named = result.error().kind() == ErrorKind::invalid_argument;
    EXPECT_THAT(result.error().what(), HasSubstr(named ? "all_reduce of 8 i32" : ""));
    EXPECT_THAT(world.gather(named ? 1 : 0).get(), testing::Contains(1));
    EXPECT_TRUE(is_last(world) ? fails(world.gather(0), ErrorKind::invalid_argument, {"disagree"})
                               : fails(world.rebuild(), ErrorKind::invalid_argument, {"disagree"}));
    expect_it_works_after_a_rebuild(world);
  });
}

TEST_P(Collectives, MistakesAreRefusedByName) {
  on_each_rank([](const World& world) {
    const Device& device = world.device();
    const View x = device.alloc<int>(12);
    const View y = device.alloc<int>(12);
    EXPECT_REFUSED(job_of(AllReduce{{}, x, y}), "World is empty");
    EXPECT_REFUSED(job_of(AllReduce{world, x, y.view({5})}), "12 elements");
    EXPECT_REFUSED(job_of(AllReduce{world, x, device.alloc<float>(12)}), "f32");
    EXPECT_REFUSED(job_of(AllReduce{world, x.slice(0, 0, 12, 2), y.view({6})}), "contiguous");
    EXPECT_REFUSED(job_of(AllReduce{world, x.slice(0, 0, 6), x.slice(0, 1, 7)}), "overlaps");
    EXPECT_REFUSED(job_of(AllGather{world, x, y}), "ranks");
    EXPECT_REFUSED(job_of(Broadcast{world, x, 7}), "root is 7");
    EXPECT_REFUSED(job_of(AllToAll{world, x, y, {12}}), "not divided");
    EXPECT_REFUSED(job_of(Send{world, x, world.rank()}), "same group");
    EXPECT_REFUSED(job_of(Group{}), "no commands");
    EXPECT_REFUSED(World::of({device, device}), "each opened");
    const View flags = device.alloc<bool>(2);
    EXPECT_TRUE(throws([&] { job_of(AllReduce{world, flags, flags}); }, ErrorKind::unsupported));
    EXPECT_THAT(head_count(world).get(), Each(world.size()));
  });
}

}  // namespace
}  // namespace outlive::test
