// Prints one `simt.kernel` as a device function.
#pragma once

#include "compiler/emit/Code.h"
#include "compiler/emit/Locations.h"
#include "compiler/emit/Names.h"
#include "dialects/simt/Simt.h"
#include "dialects/tile/Tile.h"

#include "llvm/ADT/DenseSet.h"

#include <string>

namespace tlc::emit {

/// Text for a `//` comment, which it cannot end or continue.
std::string commentText(llvm::StringRef text);

/// The function through which kernels call a user's. It stands beside the user's text, so it finds what that
/// would.
std::string forwarderOf(simt::CallOp call);

class KernelPrinter {
public:
  /// Appends to `source`.
  KernelPrinter(tile::ProgramOp program, LineNumbers& lines, std::string& source)
      : program_(program), lines_(lines), source_(source) {}

  mlir::LogicalResult print(simt::KernelOp kernel, llvm::StringRef entry);

private:
  // KernelPrinter.cpp
  std::string declareParameter(mlir::BlockArgument parameter, mlir::Value input);
  mlir::LogicalResult printOps(mlir::Block& block);
  mlir::LogicalResult printOp(mlir::Operation* op);
  mlir::LogicalResult printScalar(mlir::Operation* op);
  void printRegisters(simt::RegistersOp op);
  void printAddress(simt::AtOp op);
  void printCast(simt::CastOp op);
  void printGet(simt::GetOp op);
  void printSet(simt::SetOp op);
  void printCall(simt::TemplateCall op);
  void printUserCall(simt::CallOp op);
  void printStatement(const llvm::Twine& function, llvm::ArrayRef<Code> leading, mlir::ValueRange operands);

  // PrintControlFlow.cpp
  mlir::LogicalResult printFor(mlir::scf::ForOp loop);
  mlir::LogicalResult printIf(mlir::scf::IfOp branch);
  mlir::LogicalResult printWhile(mlir::scf::WhileOp loop);
  /// `variables` take the values that the block yields.
  mlir::LogicalResult printBody(mlir::Block& block, mlir::ValueRange variables = {});

  /// In the C++ type that matches the value's own.
  Code use(mlir::Value value) const { return castTo(codes_.at(value), value.getType()); }
  /// For the right-hand side of an assignment, where C++ converts by itself.
  std::string assigned(mlir::Value value) const;
  /// Gives the value its code, inline or through a new constant.
  void define(mlir::Value value, Code code);
  Code declareConstant(llvm::StringRef name, const Code& code, mlir::Type type);
  Code lineNumber(mlir::Operation* op);
  void write(const llvm::Twine& line);

  tile::ProgramOp program_;
  LineNumbers& lines_;
  std::string& source_;
  Names names_;
  llvm::DenseMap<mlir::Value, Code> codes_;
  llvm::DenseSet<mlir::Value> inlined_;
  llvm::DenseSet<mlir::Value> plainRegisters_; ///< Arrays of one element that print as plain variables.
  std::size_t depth_ = 0;
};

} // namespace tlc::emit
