// The front end: from a file of the tile language to a `tile.program`.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/SourceMgr.h"

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tlc::frontend {

/// What the caller is about to pass for a tensor parameter.
struct ArgumentType {
  std::vector<std::int64_t> shape;
  std::string dtype;
};

struct ModuleText {
  std::string text;
  std::string fileName;
};

struct Options {
  std::string kernel;                         ///< May be empty when the file has only one.
  std::map<std::string, std::string> defines; ///< Each value is a Python literal or a dtype's name.
  std::map<std::string, ArgumentType>
      arguments; ///< By parameter name; they give `T.const` sizes their values.
  std::vector<ArgumentType> positionalArguments; ///< The same, for a caller that does not know the names.
  int multiprocessors = 0;
  std::map<std::string, ModuleText> modules; ///< An import finds these before any file.
  std::string target = "sm_90a";             ///< It answers questions about the device.
  bool keepsGradientRules = false;           ///< The program will be differentiated.
};

/// Evaluates the chosen kernel of the main buffer of `sources`, to which imported files are added. Errors,
/// warnings and remarks go to the context's diagnostic engine; after an error the result is null.
mlir::OwningOpRef<mlir::ModuleOp> buildProgram(llvm::SourceMgr& sources, const Options& options,
                                               mlir::MLIRContext& context);

} // namespace tlc::frontend
