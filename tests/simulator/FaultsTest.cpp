// What the simulator refuses, or makes go wrong, even without the sanitizer.
#include "tests/simulator/Trial.h"

#include <cstdlib>
#include <set>
#include <thread>

namespace tlc::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

std::string failureOf(const std::string& statements, int threads) {
  std::vector<int> out(32);
  return Trial::of(statements, threads, out).failure();
}

TEST(Faults, Overruns) {
  EXPECT_EQ(
      failureOf("store_global(7, out + t, 0);", 33),
      "test.py:7: error: out of bounds: the store by thread 32 at line 7 covers 4 bytes from byte 128 of "
      "tensor 'out' (block 0)");
  EXPECT_THAT(failureOf("load_global(1, out - 1);", 1), HasSubstr("byte -4 of tensor 'out'"));
  EXPECT_THAT(failureOf("load_global(1, (int*)nullptr);", 1), HasSubstr("far from every tensor"));
  EXPECT_THAT(failureOf("load_shared<u8>(1, 1024);", 1), HasSubstr("byte 1024 of shared memory"));
}

TEST(Faults, Misalignment) {
  EXPECT_THAT(failureOf("alignas(16) int v[4]; load_global_vector<4>(1, v, out + 2);", 1),
              HasSubstr("needs a multiple of 16 bytes, but is at byte 8 of tensor 'out'"));
  EXPECT_THAT(failureOf("alignas(16) int v[4]; load_global_vector<2>(1, v + 1, out);", 1),
              HasSubstr("vector of registers is not aligned"));
  EXPECT_THAT(failureOf("u32 v[1]; ldmatrix<1, false>(1, v, 8 * t);", 32),
              HasSubstr("the ldmatrix by thread 1"));
}

TEST(Faults, InstructionsThatTheTargetLacks) {
  const auto failureOn = [](const char* target, const std::string& statements) {
    std::vector<int> out(32);
    Trial trial = Trial::of(statements, 128, out);
    trial.target = target;
    return trial.failure();
  };
  const std::string load = "u32 v[1]; ldmatrix<1, false>(1, v, 0);";
  EXPECT_EQ(failureOn("sm_70", load), "test.py:1: error: sm_70 has no ldmatrix (block 0)");
  EXPECT_EQ(failureOn("sm_75", load), "");
  EXPECT_THAT(failureOn("gfx942", load), HasSubstr("gfx942 has no ldmatrix"));
  EXPECT_THAT(failureOn("sm_75", "cp_async_commit(1);"), HasSubstr("has no cp.async"));
  EXPECT_THAT(failureOn("sm_89", "u32 v[1]; stmatrix<1, false>(1, 0, v);"), HasSubstr("has no stmatrix"));
  EXPECT_THAT(failureOn("sm_80", "fence_proxy_async(1);"), HasSubstr("has no TMA"));
  EXPECT_THAT(failureOn("sm_120", "release_registers<24>(1);"), HasSubstr("has no setmaxnreg"));
  EXPECT_THAT(failureOn("gfx1100", "barrier<1, 128>(1);"), HasSubstr("has no barrier but"));
  EXPECT_THAT(failureOn("sm_60", ""), HasSubstr("no model of the target 'sm_60'"));
}

TEST(Faults, DeadlockSaysWhoWaitsWhere) {
  EXPECT_EQ(failureOf("if (t < 48) barrier<0, 0>(5);", 64),
            "test.py:5: error: deadlock: no thread can go on (block 0)\n"
            "test.py:5: note: threads 0-31: waiting at barrier 0, which 1 of 2 warps have reached\n"
            "test.py:5: note: threads 32-47: waiting at barrier for the rest of the warp\n"
            "note: threads 48-63: finished");
  EXPECT_THAT(failureOf("mbarrier_init<2>(1, 8); mbarrier_expect<64>(2, 8); mbarrier_wait(3, 8, 0);", 1),
              HasSubstr("mbarrier at byte 8 of shared buffer 'tile', which lacks 1 arrivals and 64 bytes"));
}

TEST(Faults, MisusedCollectives) {
  EXPECT_THAT(failureOf("if (t % 2) barrier<0, 0>(1); else barrier<0, 0>(1);", 32),
              HasSubstr("divergent barrier"));
  EXPECT_THAT(failureOf("if (t < 32) barrier<1, 64>(1); else barrier<1, 96>(2);", 64),
              HasSubstr("warps at barrier 1"));
  EXPECT_THAT(failureOf("barrier<1, 48>(1);", 48), HasSubstr("there is no barrier 1 of 48 threads"));
  EXPECT_THAT(failureOf("wgmma_fence(1);", 160), HasSubstr("only 32 from thread 128 on"));
}

TEST(Faults, MisusedMbarriers) {
  EXPECT_THAT(failureOf("mbarrier_arrive(1, 0);", 1), HasSubstr("is not initialised"));
  EXPECT_THAT(failureOf("mbarrier_init<1>(1, 0); store_shared<u8>(2, 3, 0); mbarrier_arrive(3, 0);", 1),
              HasSubstr("has been overwritten"));
}

TEST(Faults, RegistersComeFromTheBlocksOwnPool) {
  EXPECT_THAT(failureOf("if (t < 128) release_registers<40>(1); else claim_registers<240>(2);", 384),
              HasSubstr("waiting for 72 more registers each, with 56 free"));
  EXPECT_THAT(failureOf("claim_registers<160>(1);", 384),
              HasSubstr("cannot raise a thread's 168 registers to 160"));
}

TEST(Faults, MisusedWgmma) {
  const std::string start = "f32 d[4]; u32 a[4] = {}; const i64 b = matrix_descriptor<128, 256, 0>(0);"
                            "wgmma_fence(1); wgmma_registers<8, f16, f16, false>(2, d, a, b, false);";
  EXPECT_THAT(failureOf(start + "wgmma_wait<0>(3);", 128), HasSubstr("ends without waiting for this wgmma"));
  EXPECT_THAT(failureOf(start + "wgmma_commit(3); d[1] = 0; wgmma_wait<0>(3);", 128),
              HasSubstr("the accumulator changed"));
  EXPECT_THAT(failureOf(start + "wgmma_commit(3); a[1] = 1; wgmma_wait<0>(3);", 128),
              HasSubstr("registers changed"));
  EXPECT_THAT(failureOf(start + "wgmma<8, f16, f16, false, false>(3, d, b + t / 32, b, true);", 128),
              HasSubstr("threads 0 and 32 give one wgmma different operands"));
}

TEST(Faults, MisusedTma) {
  std::vector<Half> tensor(64 * 8);
  auto failure = [&](const std::string& statements, int columns = 64, int swizzle = 0) {
    const std::string head = "TLC_KERNEL(test, 1, 1)(const TensorMap map) { mbarrier_init<1>(1, 1016);";
    return Trial(head + statements + "}", 1).map("a", tensor, {columns, 8}, {32, 4}, swizzle).failure();
  };
  EXPECT_THAT(failure("", 60), HasSubstr("a stride must be a multiple of 16 bytes below 2^40, not 120"));
  EXPECT_THAT(failure("", 64, 32), HasSubstr("as many bytes as its swizzle, not 64"));
  EXPECT_THAT(failure("tma_load(2, 64, map, 1016, 0, 0);"), HasSubstr("needs a multiple of 128 bytes"));
  EXPECT_THAT(failure("tma_load(2, 0, map, 1016, 4, 0);"), HasSubstr("innermost TMA coordinate, 4,"));
  EXPECT_THAT(failure("tma_load(2, 0, map, 1016, 0, 0); mbarrier_arrive(3, 1016);"),
              HasSubstr("expects too few bytes"));
  EXPECT_THAT(failure("tma_load(2, 0, map, 1016, 0, 0);"), HasSubstr("without waiting for this TMA load"));
  EXPECT_THAT(failure("tma_store(2, map, 0, 0, -1);"), HasSubstr("negative coordinate"));
  EXPECT_THAT(failure("tma_store(2, map, 0, 0, 0); tma_store_wait<0>(3);"),
              HasSubstr("without waiting for this TMA store"));
}

TEST(Faults, AKernelMayFailOrPrint) {
  testing::internal::CaptureStdout();
  EXPECT_EQ(failureOf(R"(if (t == 3) { print("%lld %g\n", 5LL, 0.5); fail(9, "100% wrong"); })", 8),
            "test.py:9: error: thread 3 failed: 100% wrong (block 0)");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "5 0.5\n");
}

TEST(Faults, TheHostCompilerIsMissingOrRefuses) {
  EXPECT_THAT(failureOf("undeclared();", 1), AllOf(HasSubstr("could not compile"), HasSubstr("undeclared")));
  EXPECT_EXIT(
      {
        setenv("CXX", "no-such-compiler -O2", 1);
        std::fputs(failureOf("", 1).c_str(), stderr);
        std::exit(0);
      },
      testing::ExitedWithCode(0), "cannot find 'no-such-compiler'");
}

TEST(Schedule, DataArrivesNoEarlierThanItMust) {
  std::vector<int> out{5, 6, 0, 0};
  Trial::of(R"(store_shared<int>(1, 4, 9);
      cp_async<4>(1, 0, out, true); cp_async_commit(1);
      cp_async<4>(2, 4, out + 1, true); cp_async_commit(2);
      cp_async_wait<1>(3);
      for (int i = 0; i < 3; ++i) store_global(4, out + i + 1, load_shared<int>(4, 4 * i));)",
            1, out)
      .run(SimulatorOptions{});
  EXPECT_THAT(out, testing::ElementsAre(5, 5, -1, -1));
}

TEST(Schedule, TheSeedAloneDecidesTheOrderEvenOnSeveralSystemThreads) {
  std::vector<std::vector<int>> orders(3, std::vector<int>(65));
  std::vector<std::jthread> workers;
  for (const std::uint64_t i : {0, 1, 2})
    workers.emplace_back([&, i] {
      Trial::of("store_global(1, out + t, atomic_global<atomic::add, atomic::relaxed>(1, out + 64, 1));", 64,
                orders[i])
          .run({.seed = i / 2});
    });
  workers.clear();
  EXPECT_EQ(orders[0], orders[1]);
  EXPECT_NE(orders[0], orders[2]);
  EXPECT_EQ(std::set(orders[2].begin(), orders[2].end()).size(), 65U);
}

std::string failureOfPair(const std::string& statements) {
  Trial trial("TLC_CLUSTER_KERNEL(test, 128, 1, 2)() { const int t = thread_id(), rank = block_id() % 2;"
              "if (t == 0) mbarrier_init<1>(1, 0);" +
                  statements + "}",
              128);
  trial.launch.cluster = 2;
  trial.blocks = 2;
  return trial.failure({.sanitize = true});
}

TEST(Faults, Clusters) {
  const std::string greet = "if (t == 0) mbarrier_arrive_in(3, 1 - rank, 0);",
                    listen = "mbarrier_wait(4, 0, 0);";
  EXPECT_EQ(failureOfPair("meet_cluster(2);" + greet + listen), "");
  EXPECT_THAT(failureOfPair("meet_cluster(2);" + greet),
              HasSubstr("another block, which ends without waiting"));
  EXPECT_THAT(failureOfPair("barrier<0, 0>(2);" + greet + listen),
              testing::AnyOf(HasSubstr("is not initialised"), HasSubstr("data race")));
  EXPECT_THAT(failureOfPair("if (rank == 0) meet_cluster(2);"), HasSubstr("4 of 8 warps have reached"));
  EXPECT_THAT(failureOfPair("mbarrier_arrive_in(3, 2, 0);"), HasSubstr("no block of rank 2"));
}

TEST(Faults, StoresIntoAnotherBlock) {
  const std::string meet = "if (t == 0) store_shared<i32>(1, 16, 7); cluster_arrive(2); cluster_wait(2);",
                    send =
                        "if (t == 0) { send_shared<4>(3, 1 - rank, 32, 16, 0); mbarrier_expect<4>(3, 0); }",
                    listen = "mbarrier_wait(4, 0, 0);", read = "load_shared<i32>(5, 32);";
  EXPECT_EQ(failureOfPair(meet + send + listen + read), "");
  EXPECT_THAT(failureOfPair(meet + send), HasSubstr("ends without waiting for this asynchronous store"));
  EXPECT_THAT(failureOfPair(meet + send + "meet_cluster(4);" + read + listen),
              HasSubstr("may still be in flight"));
  EXPECT_THAT(failureOfPair("cluster_wait(2);"), HasSubstr("without having arrived"));
  EXPECT_THAT(failureOfPair("cluster_arrive(2); cluster_arrive(3);"), HasSubstr("without having waited"));
}

TEST(Faults, AnArrivalOrdersOnlyThoseWhoWait) {
  const auto failureWith = [](const std::string& first, const std::string& second) {
    std::vector<int> out(32);
    return Trial::of("if (t < 32) { store_global(1, out + t, 1); " + first + "<64>(2, 3); } else { " +
                         second + "<64>(3, 3); load_global(4, out + t - 32); }",
                     64, out)
        .failure({.sanitize = true});
  };
  EXPECT_EQ(failureWith("barrier_arrive", "barrier_wait"), "");
  EXPECT_THAT(failureWith("barrier_wait", "barrier_arrive"), HasSubstr("data race"));
}

TEST(Schedule, PersistentBlocksAreFew) {
  std::vector<int> out(3);
  Trial trial = Trial::of("store_global(1, out + block_id(), block_count());", 1, out);
  trial.launch.persistent = true;
  trial.blocks = 1LL << 40;
  trial.run(SimulatorOptions{});
  EXPECT_THAT(out, Each(3));
}

} // namespace
} // namespace tlc::test
