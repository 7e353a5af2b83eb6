// Shows that each element is only ever touched by one thread, so that two accesses need no barrier between
// them.
#pragma once

#include "passes/analysis/LinearForm.h"
#include "passes/analysis/Uniformity.h"

namespace tlc {

bool isThread(mlir::Value value);

class Owners {
public:
  explicit Owners(const Uniformity& threads) : threads_(threads) {}

  /// Whether any element that both touch is touched by the same thread.
  bool agree(const tile::Access& first, const tile::Access& second);

  /// Whether a subscript of the access tells threads apart in the same way in every iteration, as
  /// `16 * k + thread / 8` does among 128. Several may still share an element.
  bool keepsItsThreads(const tile::Access& access);

  /// Whether the subscripts are plain enough to tell that the loop takes a thread onto another's elements.
  bool provablyChange(const tile::Access& access, mlir::Operation* loop);

private:
  /// Element i of the dimension belongs to thread `(i - base) / stride % threads`.
  struct Striping {
    size_t dimension = 0;
    int64_t stride = 0;
    LinearForm base;
  };

  /// A striping that holds throughout `scope`, or throughout the kernel if that is null.
  std::optional<Striping> stripingOf(const tile::Access& access, mlir::Operation* scope);
  bool agreeInLoops(const tile::Access& first, const tile::Access& second);
  bool agreeByDigits(const tile::Access& first, const tile::Access& second);
  /// Whether the forms, without `term` and modulo `period`, are closer than that term's coefficient.
  bool differByLessThan(const LinearForm& a, const LinearForm& b, mlir::Value term, int64_t period);
  bool isFixed(mlir::Value value, mlir::Operation* scope) const;

  const Uniformity& threads_;
  Facts facts_;
};

} // namespace tlc
