// One kernel function on its way through the compiler. It hides MLIR from the rest of the driver.
#pragma once

#include "runtime/program/Variants.h"

namespace tlc::compiler {

/// Runs the front end, once for all variants: later edits to imported files do not reach them. `options` name
/// a known target and a count of multiprocessors.
std::shared_ptr<runtime::VariantSource>
createCompiler(const std::string& source, const CompileOptions& options, const std::string& fileName);

/// The same for a probe, whose instructions check nothing first. It does without the rows that are named.
std::shared_ptr<runtime::VariantSource> createUncheckedCompiler(const std::string& source,
                                                                const CompileOptions& options,
                                                                const std::string& fileName,
                                                                std::vector<std::string> withoutInstructions);

/// The language's own name for a dtype that may be spelt by an alias.
std::optional<std::string_view> findDtypeName(std::string_view spelling);

} // namespace tlc::compiler
