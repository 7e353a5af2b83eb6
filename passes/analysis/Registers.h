// How the register file can be shared between a kernel's roles.
#pragma once

#include "dialects/target/Target.h"
#include "dialects/tile/Tile.h"

namespace tlc {

/// Roles and register budgets come in whole warpgroups.
inline constexpr int64_t kWarpgroup = 128;

/// The 32-bit registers that a fragment or local buffer takes in each thread.
int64_t registersOf(tile::AllocOp alloc);

/// What a thread needs for the buffers that are live together in a kernel or a role, and for addresses.
int64_t estimateRegisters(mlir::Operation* scope);

/// What a thread must have at launch for the widest of the kernel's matrix instructions.
int64_t registersAtLaunch(tile::KernelOp kernel, const Target& target);

/// The same where a synchronous product also loads its operands into registers.
int64_t registersAtMost(tile::KernelOp kernel);

/// What a thread can have, without a producer or a second block.
int64_t registersAvailable(tile::KernelOp kernel, const Target& target);

/// What a thread has left for loading ahead, if the kernel gets a producer. It may be negative.
int64_t spareRegisters(tile::KernelOp kernel, const Target& target);

/// The most that the fragments of a user's thread may take, without costing a second block the room that it
/// has now.
int64_t fragmentLimit(tile::KernelOp kernel, const Target& target);

/// Whether two blocks' products fit in the registers. Left alone, the assembler takes a few too many for
/// that.
bool productsFitTwice(tile::KernelOp kernel, const Target& target);

/// Why the kernel cannot have a producer, in a user's words; empty if it can.
std::string obstacleToProducer(tile::KernelOp kernel, const Target& target);

/// The same for the roles that it has.
std::string obstacleToRoles(tile::KernelOp kernel, const Target& target);

/// Why a kernel with a producer cannot also have an issuer.
std::string obstacleToIssuer(tile::KernelOp kernel, const Target& target);

/// The threads of all the kernel's roles together.
int64_t blockThreads(tile::KernelOp kernel);

/// The registers that every thread starts with, until roles hand registers over.
int64_t evenShare(const Target& target, int64_t threads, int64_t residentBlocks);

/// Whether the role or group loads for others, and holds no more in fragments than a gather's indices.
bool onlyLoads(mlir::Operation* team);

/// The registers of a thread of each role or group, which together have all of a block's threads. Those that
/// only load are left comfortable unless the others want more than that allows, and the others share the rest
/// by their needs.
llvm::SmallVector<int64_t> shareRegisters(llvm::ArrayRef<mlir::Operation*> teams, const Target& target,
                                          int64_t residentBlocks);

} // namespace tlc
