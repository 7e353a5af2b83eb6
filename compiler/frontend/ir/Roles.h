// The roles and rings of a kernel that is scheduled by hand.
#pragma once

#include "compiler/frontend/Context.h"

namespace tlc::frontend {

inline constexpr llvm::StringLiteral kProducer = "producer";
inline constexpr llvm::StringLiteral kConsumer = "consumer";

/// Fails inside a role, a loop or a branch.
void requireTopOfKernel(Context& context, std::string_view construct);

/// Fails unless all threads of that role, or of a `T.role`, reach the builder's place together.
void requireRole(Context& context, std::string_view construct, llvm::StringRef role);

/// Makes the section's op, and gives its empty body.
mlir::Block* createSection(Context& context, const Section& section);

/// Checks what shows only in a whole kernel, and gives roles and rings the form that the passes expect.
void finishRoles(Context& context);

} // namespace tlc::frontend
