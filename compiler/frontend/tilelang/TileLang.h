// The words that exist so that TileLang's programs compile unedited. docs/migrating.md is their reference.
//
// Table.cpp has all that needs no code: other names for tlc's words, hints, and what is refused. Each other
// file of this folder builds one family of words, in C++ or, under `words/`, in the language itself.
#pragma once

#include "compiler/frontend/library/Library.h"

namespace tlc::frontend::tilelang {

/// Adds all of them, after tlc's own words.
void addVocabulary(Library& library);

void addAddresses(Library& library);
void addAnnotations(Library& library);
void addAtomics(Library& library);
void addCopiesByHand(Library& library);
void addDevice(Library& library);
void addGridBarrier(Library& library);
void addGroups(Library& library);
void addMbarriers(Library& library);
void addReducers(Library& library);
void addScalars(Library& library);
void addStatements(Library& library);
void addUserC(Library& library);
void addWarps(Library& library);

/// TileLang and TVM offer most of their names from several modules, and move them between releases.
std::optional<Value> findElsewhere(Context& context, llvm::StringRef path);

/// "; " and what to write in the place of a name that tlc leaves out on purpose; otherwise nothing.
std::string adviceOn(llvm::StringRef path);

/// Of a load, a store or an atomic.
Values indicesOf(mlir::Operation* access);

void remarkIgnored(Context& context, const std::string& what);

} // namespace tlc::frontend::tilelang
