#include "tools/tlc-interpret/Tiles.h"

#include "llvm/ADT/APFloat.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace tlc::interpreter {
namespace {

template <typename Visit>
void forEachElement(const Tile& tile, Accessor accessor, const Visit& visit) {
  Point at = tile.corner;
  const std::int64_t count = countOf(tile.shape);
  for (accessor.lane = 0; accessor.lane < count; ++accessor.lane) {
    std::int64_t rest = accessor.lane;
    for (std::size_t i = tile.shape.size(); i-- > 0; rest /= tile.shape[i])
      at[tile.dimensions[i]] = tile.corner[tile.dimensions[i]] + rest % tile.shape[i];
    visit(at, accessor);
  }
}

/// For each line along a dimension, in row-major order of the others, the positions of its elements.
std::vector<Point> linesOf(const Point& shape, int dimension) {
  const std::int64_t length = shape[dimension],
                     stride = countOf({shape.begin() + dimension + 1, shape.end()});
  std::vector<Point> lines(countOf(shape) / length);
  for (std::int64_t position = 0; position < std::ssize(lines) * length; ++position)
    lines[position / stride / length * stride + position % stride].push_back(position);
  return lines;
}

std::vector<Word> pick(const std::vector<Word>& words, const Point& positions) {
  std::vector<Word> picked;
  for (const std::int64_t position : positions)
    picked.push_back(words[position]);
  return picked;
}

/// The elements are doubles.
void requireExactTf32(const std::vector<std::vector<Word>>& lines) {
  constexpr int kIgnoredBits = 52 - 10;
  for (const std::vector<Word>& line : lines)
    for (const Word element : line)
      if (std::countr_zero(element) < kIgnoredBits && std::isfinite(std::bit_cast<double>(element)))
        throw Undefined("this product may ignore the low bits of its tfloat32 operands");
}

/// Puts the kept values of a 2:4 sparse row where its metadata say.
std::vector<Word> expandRow(const std::vector<Word>& kept, Type type, const std::vector<Word>& metadata,
                            Type metadataType) {
  const std::size_t keptOfGroup = type.bits == 32 ? 1 : 2, nibblesInWord = metadataType.bits / 4;
  std::vector<Word> row(2 * kept.size());
  for (std::size_t group = 0; group * keptOfGroup < kept.size(); ++group) {
    const Word nibble = metadata[group / nibblesInWord] >> 4 * (group % nibblesInWord) & 0b1111;
    const Word first = nibble % 4, second = nibble / 4;
    if (keptOfGroup == 1 ? nibble != 0b0100 && nibble != 0b1110 : first >= second)
      throw Undefined(fmt::format("{:#06b} is not a nibble of this product's metadata", nibble));
    if (keptOfGroup == 1) {
      row[2 * group + first / 2] = kept[group];
    } else {
      row[4 * group + first] = kept[2 * group];
      row[4 * group + second] = kept[2 * group + 1];
    }
  }
  return row;
}

} // namespace

Tile Tile::whole(const Buffer& buffer) {
  Tile tile{buffer, Point(buffer.shape.size()), Point(buffer.shape.size()), buffer.shape};
  std::iota(tile.dimensions.begin(), tile.dimensions.end(), 0);
  return tile;
}

std::vector<Word> TileOperations::read(const Tile& tile, Type type) {
  std::vector<Word> words;
  forEachElement(tile, accessor_, [&](const Point& at, const Accessor& by) {
    words.push_back(convert(tile.buffer.load(at, by), tile.buffer.type, type));
  });
  return words;
}

void TileOperations::write(const Tile& tile, const std::vector<Word>& words) {
  ++accessor_.step;
  forEachElement(tile, accessor_,
                 [&](const Point& at, const Accessor& by) { tile.buffer.store(at, by, words[by.lane]); });
}

void TileOperations::copy(const Tile& source, const Tile& destination) {
  write(destination, read(source, destination.buffer.type));
}

void TileOperations::fill(const Tile& destination, Word value) {
  write(destination, std::vector(countOf(destination.shape), value));
}

std::vector<std::vector<Word>> TileOperations::leftRows(const Tile& a, Type type, const Product& product) {
  const std::vector<Word> values = read(a, type);
  std::vector<std::vector<Word>> rows;
  for (const Point& line : linesOf(a.shape, product.transposeA ? 0 : 1))
    rows.push_back(pick(values, line));
  if (const Tile* metadata = product.metadata) {
    const std::vector<Word> words = read(*metadata, metadata->buffer.type);
    const std::vector<Point> lines = linesOf(metadata->shape, product.transposeMetadata ? 0 : 1);
    for (std::size_t i = 0; i < rows.size(); ++i)
      rows[i] = expandRow(rows[i], a.buffer.type, pick(words, lines[i]), metadata->buffer.type);
  }
  return rows;
}

void TileOperations::applyScales(std::vector<std::vector<Word>>& lines, const Tile* scales) {
  if (!scales)
    return;
  const Type wide{.format = &llvm::APFloat::IEEEdouble()};
  const std::vector<Word> factors = read(*scales, wide);
  const std::size_t length = lines.front().size(), block = length / scales->shape[1];
  for (std::size_t position = 0; position < lines.size() * length; ++position) {
    Word& element = lines[position / length][position % length];
    element = wide.fromReal(wide.toReal(element) * wide.toReal(factors[position / block]));
  }
}

void TileOperations::gemm(const Tile& a, const Tile& b, const Tile& c, Product product) {
  const Type type = c.buffer.type;
  const Type wide{.format = type.format ? &llvm::APFloat::IEEEdouble() : nullptr};
  std::vector<std::vector<Word>> rows = leftRows(a, wide, product), columns;
  const std::vector<Word> right = read(b, wide);
  std::vector<Word> sums = product.accumulates ? read(c, wide) : std::vector<Word>(countOf(c.shape));
  for (const Point& line : linesOf(b.shape, product.transposeB ? 1 : 0))
    columns.push_back(pick(right, line));
  if (mustBeExact_ && product.isTf32)
    requireExactTf32(rows), requireExactTf32(columns);
  applyScales(rows, product.scaleA);
  applyScales(columns, product.scaleB);

  for (std::size_t position = 0; position < sums.size(); ++position) {
    const std::vector<Word>& row = rows[position / columns.size()];
    const std::vector<Word>& column = columns[position % columns.size()];
    if (!type.format) {
      for (std::size_t k = 0; k < row.size(); ++k)
        sums[position] = type.wrap(sums[position] + row[k] * column[k]);
      continue;
    }
    auto sum = std::bit_cast<double>(sums[position]);
    double magnitudes = wholeMagnitude(sum);
    for (std::size_t k = 0; k < row.size(); ++k) {
      const double term = std::bit_cast<double>(row[k]) * std::bit_cast<double>(column[k]);
      sum += term;
      magnitudes += wholeMagnitude(term);
    }
    if (mustBeExact_)
      requireExactSum(type, magnitudes);
    sums[position] = type.fromReal(sum);
  }
  write(c, sums);
}

std::vector<Word> TileOperations::accumulate(Fold kind, Type type, std::vector<Word> terms) const {
  if (mustBeExact_ && kind == Fold::Sum && type.format)
    requireExactSum(type, std::transform_reduce(terms.begin(), terms.end(), 0.0, std::plus(), [&](Word term) {
                      return wholeMagnitude(type.toReal(term));
                    }));
  std::partial_sum(terms.begin(), terms.end(), terms.begin(),
                   [&](Word a, Word b) { return fold(kind, type, a, b); });
  return terms;
}

void TileOperations::reduce(const Tile& source, const Tile& destination, int dimension, Reduction reduction) {
  const Type type = destination.buffer.type;
  std::vector<Word> words = read(source, type);
  if (reduction.ofMagnitudes)
    std::ranges::transform(words, words.begin(), std::bind_front(absolute, type));
  const std::vector<Word> old = reduction.accumulates ? read(destination, type) : std::vector<Word>();
  std::vector<Word> results;
  for (const Point& line : linesOf(source.shape, dimension)) {
    std::vector<Word> terms = pick(words, line);
    if (reduction.accumulates)
      terms.push_back(old[results.size()]);
    results.push_back(accumulate(reduction.kind, type, terms).back());
  }
  write(destination, results);
}

std::vector<Word> TileOperations::combine(const std::vector<std::vector<Word>>& parts, Fold kind,
                                          Type type) const {
  std::vector<Word> results;
  for (std::size_t position = 0; position < parts.front().size(); ++position) {
    std::vector<Word> terms;
    terms.reserve(parts.size());
    for (const std::vector<Word>& part : parts)
      terms.push_back(part[position]);
    results.push_back(accumulate(kind, type, terms).back());
  }
  return results;
}

void TileOperations::scan(const Tile& source, const Tile& destination, int dimension, bool isReversed) {
  std::vector<Word> words = read(source, destination.buffer.type);
  for (Point& line : linesOf(source.shape, dimension)) {
    if (isReversed)
      std::ranges::reverse(line);
    const std::vector<Word> sums = accumulate(Fold::Sum, destination.buffer.type, pick(words, line));
    for (std::size_t i = 0; i < line.size(); ++i)
      words[line[i]] = sums[i];
  }
  write(destination, words);
}

} // namespace tlc::interpreter
