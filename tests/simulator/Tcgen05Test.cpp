// Tensor memory and tcgen05. The device headers and the simulator are each held to numbers that were recorded
// from CuTe, so that they cannot share a misreading.
#include "runtime/simulator/products/MatrixDescriptor.h"
#include "tests/simulator/Trial.h"

#include <fmt/core.h>

#include <bit>
#include <map>
#include <sstream>

namespace tlc::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/// Calls `check` with the rest of each line that starts with the word.
void forEachRecord(const std::string& word, const std::function<void(std::istream&)>& check) {
  std::istringstream text(Trial::read("tcgen05_records.txt"));
  int count = 0;
  for (std::string line, first; std::getline(text, line);)
    if (std::istringstream fields(line); fields >> first && first == word) {
      SCOPED_TRACE(line.substr(0, 60));
      check(fields);
      ++count;
    }
  EXPECT_GT(count, 0);
}

/// 128 threads run the statements, with 512 columns at `tmem`, and 16 KiB of shared memory before the
/// mbarrier `kDone`. `hand_over` does all that orders one thread's use of tensor memory before another's.
Trial inTmem(const std::string& statements, std::vector<int>& out, bool frees = true) {
  Trial trial(fmt::format(R"(constexpr int kDone = 16384;
      void hand_over(int line) {{
        tcgen05_wait_loads(line); tcgen05_wait_stores(line); tcgen05_fence_before(line);
        barrier<0, 0>(line); tcgen05_fence_after(line);
      }}
      TLC_KERNEL(test, 128, 1)(int* out) {{
        const int t = thread_id();
        for (int offset = 4 * t; offset < kDone; offset += 512) store_shared<int>(90, offset, 0);
        if (t == 0) mbarrier_init<1>(90, kDone);
        if (t < 32) tcgen05_alloc<256>(91, kDone + 8);
        fence_proxy_async(92); barrier<0, 0>(92);
        const int tmem = load_shared<int>(93, kDone + 8), own = tmem + (t / 32 * 32 << 16);
        const i64 zeros = tcgen05_descriptor<128, 256, 0>(0);
        alignas(16) int r[8] = {{}};
        {}
        if ({}) {{ hand_over(94); if (t < 32) tcgen05_dealloc<256>(95, tmem); }}
      }})",
                          statements, frees),
              128, 16400);
  trial.target = "sm_100f";
  return trial.pointer("out", out);
}

std::string findingOf(const std::string& statements, bool frees = true) {
  std::vector<int> out(128);
  return inTmem(statements, out, frees).failure(kSanitize);
}

std::uint64_t valueOf(const std::string& expression) {
  std::vector<int> out(2);
  inTmem("if (t == 0) store_global(1, reinterpret_cast<i64*>(out), i64(" + expression + "));", out)
      .run(kSanitize);
  return std::bit_cast<std::uint64_t>(std::array{out[0], out[1]});
}

TEST(Tcgen05, TheHeadersDescribeInstructionsAsCuteDoes) {
  forEachRecord("instruction", [](std::istream& fields) {
    std::string a, b, n, transposeA, transposeB;
    std::uint64_t bits = 0;
    fields >> a >> b >> n >> transposeA >> transposeB >> bits;
    EXPECT_EQ(
        valueOf(fmt::format("kInstructionDescriptor<{}, {}, {}, {}, {}>", n, a, b, transposeA, transposeB)),
        bits);
  });
  forEachRecord("scaled", [](std::istream& fields) {
    std::string a, b, scale, n;
    std::uint64_t bits = 0;
    fields >> a >> b >> scale >> n >> bits;
    EXPECT_EQ(valueOf(fmt::format("describe_scaled_instruction<{}, {}, {}, {}>(0)", n, a, b, scale)), bits);
  });
}

TEST(Tcgen05, OperandsLieWhereCuteSays) {
  forEachRecord("operand", [](std::istream& fields) {
    int isMnMajor = 0, swizzle = 0;
    std::uint64_t bits = 0;
    fields >> isMnMajor >> swizzle >> bits;
    EXPECT_EQ(valueOf(fmt::format("tcgen05_descriptor<{}, {}, {}>(0)", (bits >> 16 & 0x3fff) * 16,
                                  (bits >> 32 & 0x3fff) * 16, swizzle)),
              bits);
    const simulator::MatrixDescriptor descriptor(bits);
    for (int mn = 0, k = 0, byte = 0; fields >> mn >> k >> byte;)
      EXPECT_EQ(isMnMajor ? descriptor.chunkAlongMn(mn / 8 * 8, k) + mn % 8 * 2
                          : descriptor.chunkAlongK(mn, k / 8 * 16) + k % 8 * 2,
                byte);
  });
}

TEST(Tcgen05, TheSimulatorReadsCutesInstructions) {
  forEachRecord("instruction", [](std::istream& fields) {
    std::string a, b;
    int n = 0, transposed = 0;
    std::uint32_t bits = 0;
    fields >> a >> b >> n >> transposed >> transposed >> bits;
    std::vector<int> out(2);
    // Offsets of 0 make each operand one core matrix, over and over: A's of ones, and B's of threes.
    inTmem(
        fmt::format(R"(if (t * sizeof({0}) < 128) store_shared<{0}>(1, t * sizeof({0}), convert<{0}>(1.0f));
        if (t * sizeof({1}) < 128) store_shared<{1}>(1, 128 + t * sizeof({1}), convert<{1}>(3.0f));
        for (int column = 0; column < 256; ++column) tcgen05_store<32, 1>(2, own + column, r);
        fence_proxy_async(3); hand_over(3);
        if (t == 0) {{
          host->tcgen05Mma(4, {{kPlainKind<{0}>, {2}, tmem, 1LL << 46, 1LL << 46 | 8, false}});
          tcgen05_commit(4, kDone);
        }}
        mbarrier_wait(5, kDone, 0); tcgen05_fence_after(5);
        for (int column = 0; column < 256; ++column) {{
          tcgen05_load<32, 1>(6, r, own + column);
          if (t == 127 && r[0] != 0) {{ store_global(7, out, column + 1); store_global(7, out + 1, r[0]); }}
        }})",
                    a, b, bits),
        out)
        .run(kSanitize);
    EXPECT_EQ(out[0], n);
    EXPECT_EQ(std::bit_cast<float>(out[1]), 3 * (a == "f32" ? 8 : a.ends_with("16") ? 16 : 32));
  });
}

TEST(Tcgen05, RegistersHoldTheCellsThatCuteSays) {
  forEachRecord("shape", [](std::istream& fields) {
    int bits = 0, words = 0;
    fields >> bits >> words;
    std::vector<int> out(32 * words), wanted;
    for (int lane = 0, column = 0; fields >> lane >> column;)
      wanted.push_back(100 * (64 + lane) + column);
    inTmem(
        fmt::format(
            R"(for (int column = 0; column < 16; ++column) {{ r[0] = 100 * t + column; tcgen05_store<32, 1>(1, own + column, r); }}
        tcgen05_wait_stores(1); tcgen05_load<{0}, {1}>(2, r, own);
        for (int i = 0; t / 32 == 2 && i < {1}; ++i) store_global(3, out + t % 32 * {1} + i, r[i]);)",
            bits, words),
        out)
        .run(kSanitize);
    EXPECT_EQ(out, wanted);
  });
}

/// Sums are stored, added to, loaded, and overwritten.
const std::string kRoundTrip = R"(tcgen05_store<32, 8>(1, own, r); tcgen05_store<32, 8>(1, own + 8, r);
    tcgen05_wait_stores(2); tcgen05_fence_before(3); barrier<0, 0>(4);
    if (t == 40) { tcgen05_fence_after(5); tcgen05_mma<16, f16, f16, false, false>(6, tmem, zeros, zeros, true); tcgen05_commit(7, kDone); }
    mbarrier_wait(8, kDone, 0); tcgen05_fence_after(9);
    tcgen05_load<32, 8>(10, r, own); tcgen05_wait_loads(11); tcgen05_fence_before(12); barrier<0, 0>(13);
    if (t == 40) { tcgen05_fence_after(14); tcgen05_mma<16, f16, f16, false, false>(15, tmem, zeros, zeros, false); tcgen05_commit(16, kDone); }
    mbarrier_wait(17, kDone, 1);)";

TEST(Tcgen05, EachMissingWaitOrFenceIsNamed) {
  EXPECT_EQ(findingOf(kRoundTrip), "");
  const std::map<std::string, std::pair<int, std::string>> findings = {
      {"tcgen05_wait_stores(2);", {6, "data race"}},
      {"tcgen05_fence_before(3);", {6, "missing tcgen05.fence::before_thread_sync"}},
      {"tcgen05_fence_after(5);", {6, "missing tcgen05.fence::after_thread_sync"}},
      {"mbarrier_wait(8, kDone, 0);", {10, "may still be in flight"}},
      {"tcgen05_fence_after(9);", {10, "missing tcgen05.fence::after_thread_sync"}},
      {"tcgen05_wait_loads(11);", {15, "data race"}},
      {"tcgen05_fence_before(12);", {15, "missing tcgen05.fence::before_thread_sync"}},
      {"tcgen05_fence_after(14);", {15, "missing tcgen05.fence::after_thread_sync"}},
      {"mbarrier_wait(17, kDone, 1);", {95, "data race"}}};
  for (const auto& [call, finding] : findings) {
    std::string text = kRoundTrip;
    text.erase(text.find(call), call.size());
    if (call.starts_with("mbarrier_wait(8"))
      text.insert(text.find("tcgen05_fence_after(9)"), "barrier<0, 0>(8);");
    EXPECT_THAT(findingOf(text),
                AllOf(HasSubstr(fmt::format("test.py:{}: error", finding.first)), HasSubstr(finding.second)))
        << call;
  }
}

TEST(Tcgen05, UnfinishedSumsReadAsPoisonWithoutTheSanitizer) {
  std::vector<int> out(1);
  inTmem(
      R"(if (t == 0) { tcgen05_mma<16, f16, f16, false, false>(1, tmem, zeros, zeros, false); tcgen05_commit(1, kDone); }
      barrier<0, 0>(2); tcgen05_load<32, 1>(3, r, own); barrier<0, 0>(3); mbarrier_wait(4, kDone, 0);
      if (t == 0) store_global(5, out, r[0]);)",
      out)
      .run(SimulatorOptions());
  EXPECT_EQ(out[0], -1);
}

TEST(Tcgen05, RefusesWhatTheHardwareDoesNotDefine) {
  const auto product = [](const std::string& operands) {
    return findingOf("if (t == 0) host->tcgen05Mma(1, {Tcgen05Kind::F16, " + operands + "});");
  };
  EXPECT_THAT(findingOf("tcgen05_store<32, 1>(1, tmem, r);"), HasSubstr("reaches only lanes"));
  EXPECT_THAT(findingOf("tcgen05_store<32, 1>(1, own + t % 2, r);"), HasSubstr("different addresses"));
  EXPECT_THAT(findingOf("tcgen05_store<32, 2>(1, own - 1, r);"), HasSubstr("out of bounds"));
  EXPECT_THAT(findingOf("tcgen05_load<256, 4>(1, r, own);"), HasSubstr("unwritten memory"));
  EXPECT_THAT(findingOf("tcgen05_load<256, 2>(1, r, own);"), HasSubstr("there is no tcgen05.ld"));
  EXPECT_THAT(findingOf("", /*frees=*/false), AllOf(HasSubstr("test.py:91"), HasSubstr("without freeing")));
  EXPECT_THAT(findingOf("if (t < 32) tcgen05_alloc<32>(1, kDone + 12);"), HasSubstr("given up its right"));
  EXPECT_THAT(findingOf("if (t < 32) tcgen05_dealloc<32>(1, tmem);"), HasSubstr("no allocation"));
  EXPECT_THAT(product("~0U, tmem, zeros, zeros, false"), HasSubstr("reserved"));
  EXPECT_THAT(product("0x08020010, tmem, zeros, zeros, false"), HasSubstr("in steps of 16"));
  EXPECT_THAT(product("0x08040010, tmem, 0, zeros, false"), HasSubstr("lacks bit 46"));
  EXPECT_THAT(product("0x08040010, tmem, zeros, zeros, true"), HasSubstr("unwritten memory"));
}

TEST(Tcgen05, OnlyProductsOfOneShapeRunInOrder) {
  const auto pair = [](int n) {
    return findingOf(
        fmt::format(R"(if (t == 0) {{ tcgen05_mma<32, f16, f16, false, false>(1, tmem, zeros, zeros, false);
        tcgen05_mma<{}, f16, f16, false, false>(2, tmem, zeros, zeros, true); tcgen05_commit(3, kDone); }}
        mbarrier_wait(4, kDone, 0);)",
                    n));
  };
  EXPECT_EQ(pair(32), "");
  EXPECT_THAT(pair(16), HasSubstr("may still be in flight"));
}

} // namespace
} // namespace tlc::test
