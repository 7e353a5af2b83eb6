// The sizes are small, but have ragged edges, several blocks, and more steps than a pipeline has stages.
#include "tools/tlc/selftest/Ops.h"

#include "tools/tlc/selftest/Trial.h"

#include <algorithm>
#include <cmath>

namespace tlc::command {
namespace {

using Index = std::int64_t;

constexpr double kExact = 0;
constexpr double kHalfRounding = 2e-3;
/// A gradient rounds its weights and their gradients on the way.
constexpr double kGradientRounding = 6e-3;

template <typename Term>
double sum(Index count, const Term& term) {
  double total = 0;
  for (Index index = 0; index < count; ++index)
    total += term(index);
  return total;
}

double dot(const Operand& a, Index row, const Operand& b, Index otherRow) {
  return sum(a.columns(), [&](Index k) { return a(row, k) * b(otherRow, k); });
}

/// Scores are small, so their exponentials need no shift.
template <typename Score>
std::vector<double> softmax(Index count, const Score& score) {
  std::vector<double> weights(count);
  const double total = sum(count, [&](Index index) { return weights[index] = std::exp(score(index)); });
  for (double& weight : weights)
    weight /= total;
  return weights;
}

std::string quarterType(const Trial& trial) {
  return trial.settings.target == "gfx942" ? "float8_e4m3fnuz" : "float8_e4m3fn";
}

void matmul(Trial& trial, const std::string& dtype, Index m, bool transposeB) {
  constexpr Index kN = 272, kK = 720;
  const Operand a = trial.random({m, kK}, dtype),
                b = trial.random(transposeB ? Shape{kN, kK} : Shape{kK, kN}, dtype);
  const ops::MatmulOptions options{.transposeB = transposeB,
                                   .outDtype = dtype == "int8" ? "int32" : "float32"};
  Trial::expect(trial.run(ops::matmul(a, b, options, trial.settings))[0], kExact, [&](Index i, Index j) {
    return sum(kK, [&](Index k) { return a(i, k) * (transposeB ? b(j, k) : b(k, j)); });
  });
}

void sparseMatmul(Trial& trial) {
  const Operand dense = trial.random({136, 320}), b = trial.random({144, 320});
  const Operand a = trial.tabulate(
      dense.shape, dense.dtype, [&](Index i, Index k) { return (i + k + k / 4) % 4 < 2 ? dense(i, k) : 0; });
  const std::vector<Operand> parts = trial.run(ops::sparseCompress(a, trial.settings));
  const ops::Call call =
      ops::sparseMatmul(parts[0], parts[1], b, {.transposeB = true, .outDtype = "float32"}, trial.settings);
  Trial::expect(trial.run(call)[0], kExact, [&](Index i, Index j) { return dot(a, i, b, j); });
}

void groupedMatmul(Trial& trial) {
  constexpr Index kK = 328, kN = 136;
  const std::vector<double> lasts = {70, 70, 270};
  const Operand a = trial.random({270, kK}), w = trial.random({3, kK, kN});
  const Operand ends = trial.tabulate({3}, "int32", [&](Index, Index group) { return lasts[group]; });
  Trial::expect(trial.run(ops::groupedMatmul(a, w, ends, "float32", trial.settings))[0], kExact,
                [&](Index i, Index j) {
                  const Index group = std::ranges::upper_bound(lasts, static_cast<double>(i)) - lasts.begin();
                  return sum(kK, [&](Index k) { return a(i, k) * w(group * kK + k, j); });
                });
}

void scaledMatmul(Trial& trial) {
  constexpr Index kM = 136, kK = 512, kN = 256, kBlock = 128;
  const Operand a = trial.random({kM, kK}, quarterType(trial)),
                w = trial.random({kK, kN}, quarterType(trial));
  const Operand aScales = trial.random({kM, kK / kBlock}, "float32"),
                wScales = trial.random({kK / kBlock, kN / kBlock}, "float32");
  const ops::Call call = ops::scaledMatmul({a, aScales}, {w, wScales}, "float32", trial.settings);
  Trial::expect(trial.run(call)[0], kExact, [&](Index i, Index j) {
    return sum(kK, [&](Index k) {
      return a(i, k) * aScales(i, k / kBlock) * w(k, j) * wScales(k / kBlock, j / kBlock);
    });
  });
}

/// Of 4-bit floats, two to a byte.
void blockMatmul(Trial& trial, const std::string& format, const std::string& scaleType, Index block) {
  constexpr Index kM = 136, kK = 768, kN = 144;
  const Operand a = trial.randomBytes({kM, kK / 2}), w = trial.randomBytes({kK / 2, kN});
  const auto power = [](Index row, Index column) { return 1 << (row * row + column) % 3; };
  const Operand aScales = trial.tabulate({kM, kK / block}, scaleType, power),
                wScales = trial.tabulate({kK / block, kN}, scaleType, power);
  const auto decode = [](double byte, Index k) {
    const int code = static_cast<int>(byte) >> k % 2 * 4 & 15;
    return (code < 8 ? 1 : -1) * std::array{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0}.at(code % 8);
  };
  const ops::Call call =
      ops::scaledMatmul({.codes = a, .scales = aScales, .format = format},
                        {.codes = w, .scales = wScales, .format = format}, "float32", trial.settings);
  Trial::expect(trial.run(call)[0], kExact, [&](Index i, Index j) {
    return sum(kK, [&](Index k) {
      return decode(a(i, k / 2), k) * aScales(i, k / block) * decode(w(k / 2, j), k) * wScales(k / block, j);
    });
  });
}

void quantizedMatmul(Trial& trial, Index tokens) {
  const Operand x = trial.random({tokens, 768}), w = trial.random({136, 768});
  Array dense(w.shape, w.dtype);
  for (Index index = 0; index < dense.size(); ++index)
    dense.set(index, w.values[index]);
  const Quantized weights = quantize(dense, "uint4");
  const Operand codes = trial.upload(weights.codes), scales = trial.upload(weights.scales),
                decoded = trial.upload(dequantize(weights));
  const ops::Call call =
      ops::quantizedMatmul(x, {weights.dtype, weights.columns, codes, scales}, {}, trial.settings);
  Trial::expect(trial.run(call)[0], kHalfRounding, [&](Index i, Index j) { return dot(x, i, decoded, j); });
}

/// One head of causal attention.
struct Attention {
  static constexpr Index kLength = 264;

  Attention(Trial& trial, Index dim)
      : q(trial.random({1, 1, kLength, dim})), k(trial.random(q.shape)), v(trial.random(q.shape)),
        scale(1 / std::sqrt(dim)),
        results(trial.run(ops::attention(q, k, v, {.causal = true, .returnLse = true}, trial.settings))) {
    for (Index query = 0; query < kLength; ++query)
      weights.push_back(softmax(
          kLength, [&](Index key) { return key <= query ? scale * dot(q, query, k, key) : -HUGE_VAL; }));
  }

  Operand q, k, v;
  double scale;
  std::vector<Operand> results;
  std::vector<std::vector<double>> weights;
};

void attention(Trial& trial) {
  const Attention head(trial, 128);
  Trial::expect(head.results[0], kHalfRounding, [&](Index i, Index j) {
    return sum(Attention::kLength, [&](Index key) { return head.weights[i][key] * head.v(key, j); });
  });
}

void attentionBackward(Trial& trial) {
  constexpr Index kLength = Attention::kLength;
  const Attention head(trial, 64);
  const Operand dResult = trial.random(head.q.shape);
  std::vector<std::vector<double>> dScores = head.weights;
  for (Index query = 0; query < kLength; ++query)
    for (Index key = 0; key < kLength; ++key)
      dScores[query][key] *=
          head.scale * (dot(dResult, query, head.v, key) - dot(dResult, query, head.results[0], query));
  const std::vector<Operand> gradients = trial.run(ops::attentionBackward(
      {dResult, head.results[0], head.results[1]}, head.q, head.k, head.v, {.causal = true}, trial.settings));
  Trial::expect(gradients[0], kGradientRounding, [&](Index i, Index j) {
    return sum(kLength, [&](Index key) { return dScores[i][key] * head.k(key, j); });
  });
  Trial::expect(gradients[1], kGradientRounding, [&](Index i, Index j) {
    return sum(kLength, [&](Index query) { return dScores[query][i] * head.q(query, j); });
  });
  Trial::expect(gradients[2], kGradientRounding, [&](Index i, Index j) {
    return sum(kLength, [&](Index query) { return head.weights[query][i] * dResult(query, j); });
  });
}

void pagedAttention(Trial& trial) {
  constexpr Index kPages = 20, kPage = 16, kKeys = 300, kDim = 128;
  const Operand q = trial.random({1, 4, kDim}), k = trial.random({kPages, kPage, 1, kDim}),
                v = trial.random(k.shape);
  const Operand table =
      trial.tabulate({1, kPages}, "int32", [](Index, Index page) { return page * 7 % kPages; });
  const Operand lengths = trial.tabulate({1}, "int32", [](Index, Index) { return kKeys; });
  const auto rowOf = [&](Index key) {
    return static_cast<Index>(table(0, key / kPage)) * kPage + key % kPage;
  };
  Trial::expect(trial.run(ops::pagedAttention(q, k, v, table, lengths, {}, trial.settings))[0], kHalfRounding,
                [&](Index i, Index j) {
                  const std::vector<double> weights =
                      softmax(kKeys, [&](Index key) { return dot(q, i, k, rowOf(key)) / std::sqrt(kDim); });
                  return sum(kKeys, [&](Index key) { return weights[key] * v(rowOf(key), j); });
                });
}

void conv(Trial& trial, Index groups) {
  constexpr Index kSide = 14, kChannels = 64, kTaps = 9;
  const Index width = kChannels / groups;
  const Operand x = trial.random({1, kSide, kSide, kChannels}), w = trial.random({kChannels, 3, 3, width});
  const ops::ConvOptions options{.padding = {{1, 1}}, .groups = groups, .outDtype = "float32"};
  Trial::expect(trial.run(ops::conv(x, w, options, trial.settings))[0], kExact,
                [&](Index pixel, Index filter) {
                  return sum(kTaps * width, [&](Index term) {
                    const Index tap = term / width, row = pixel / kSide + tap / 3 - 1,
                                column = pixel % kSide + tap % 3 - 1;
                    const bool isInside = std::min(row, column) >= 0 && std::max(row, column) < kSide;
                    return isInside ? x(row * kSide + column, filter / width * width + term % width) *
                                          w(filter * kTaps + tap, term % width)
                                    : 0;
                  });
                });
}

/// Rows so long that a cluster shares them, where the target has clusters.
void longSoftmax(Trial& trial) {
  const Operand x = trial.random({2, 50000}, "float32");
  const auto ofRow = [&](Index row) { return softmax(x.columns(), [&](Index j) { return x(row, j); }); };
  const std::array rows{ofRow(0), ofRow(1)};
  Trial::expect(trial.run(ops::softmax(x, trial.settings))[0], 1e-5,
                [&](Index i, Index j) { return rows.at(i)[j]; });
}

void layerNorm(Trial& trial) {
  constexpr Index kWidth = 1000;
  constexpr double kEps = 1e-5;
  const Operand x = trial.random({9, kWidth}), weight = trial.random({kWidth}), bias = trial.random({kWidth});
  Trial::expect(trial.run(ops::layerNorm(x, weight, bias, kEps, trial.settings))[0], kHalfRounding,
                [&](Index i, Index j) {
                  const double mean = sum(kWidth, [&](Index k) { return x(i, k); }) / kWidth;
                  return (x(i, j) - mean) / std::sqrt(dot(x, i, x, i) / kWidth - mean * mean + kEps) *
                             weight(0, j) +
                         bias(0, j);
                });
}

void swiglu(Trial& trial) {
  const Operand gate = trial.random({9, 1000}), up = trial.random(gate.shape);
  Trial::expect(trial.run(ops::swiglu(gate, up, trial.settings))[0], kHalfRounding,
                [&](Index i, Index j) { return gate(i, j) / (1 + std::exp(-gate(i, j))) * up(i, j); });
}

void linearCrossEntropy(Trial& trial) {
  constexpr Index kTokens = 72, kClasses = 600;
  const Operand x = trial.random({kTokens, 64}), weight = trial.random({kClasses, 64});
  const Operand labels = trial.tabulate({kTokens}, "int64", [](Index, Index token) { return 7 * token; });
  const ops::Call call = ops::linearCrossEntropy(x, weight, labels, {.reduction = "none"}, trial.settings);
  Trial::expect(trial.run(call)[0], kHalfRounding, [&](Index, Index token) {
    return -std::log(softmax(kClasses, [&](Index label) { return dot(x, token, weight, label); })[7 * token]);
  });
}

} // namespace

std::vector<Test> testsOfOps(const Device& device, const std::string& target) {
  const std::pair<const char*, void (*)(Trial&)> table[] = {
      {"matmul.float16", [](Trial& trial) { matmul(trial, "float16", 264, false); }},
      {"matmul.bfloat16.few_tokens", [](Trial& trial) { matmul(trial, "bfloat16", 5, true); }},
      {"matmul.float8", [](Trial& trial) { matmul(trial, quarterType(trial), 264, true); }},
      {"matmul.int8", [](Trial& trial) { matmul(trial, "int8", 264, true); }},
      {"sparse_matmul", sparseMatmul},
      {"grouped_matmul", groupedMatmul},
      {"scaled_matmul", scaledMatmul},
      {"scaled_matmul.mxfp4", [](Trial& trial) { blockMatmul(trial, "mxfp4", "float8_e8m0fnu", 32); }},
      {"scaled_matmul.nvfp4", [](Trial& trial) { blockMatmul(trial, "nvfp4", "float8_e4m3fn", 16); }},
      {"quantized_matmul", [](Trial& trial) { quantizedMatmul(trial, 136); }},
      {"quantized_matmul.few_tokens", [](Trial& trial) { quantizedMatmul(trial, 3); }},
      {"attention", attention},
      {"attention_backward", attentionBackward},
      {"paged_attention", pagedAttention},
      {"conv", [](Trial& trial) { conv(trial, 1); }},
      {"conv.depthwise", [](Trial& trial) { conv(trial, 64); }},
      {"softmax", longSoftmax},
      {"layer_norm", layerNorm},
      {"swiglu", swiglu},
      {"linear_cross_entropy", linearCrossEntropy}};
  std::vector<Test> tests;
  for (const auto& [name, test] : table)
    tests.push_back({std::string("ops.") + name, [=] {
                       Trial trial(device, target);
                       test(trial);
                     }});
  return tests;
}

} // namespace tlc::command
