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
void addBlockReductions(Library& library);
void addClusters(Library& library);
void addCopiesByHand(Library& library);
void addDevice(Library& library);
void addGridBarrier(Library& library);
void addGroups(Library& library);
void addMbarriers(Library& library);
void addRandomStreams(Library& library);
void addReducers(Library& library);
void addScalars(Library& library);
void addStatements(Library& library);
void addUserC(Library& library);
void addVectors(Library& library);
void addViews(Library& library);
void addWarps(Library& library);

/// Gives the loads of a parallel loop what their iteration has stored in an element that it shares with
/// others.
void forwardSharedElements(Context& context);

/// Such as "float16x2".
bool isVectorType(llvm::StringRef name);

/// `buffer[index]`, if the index holds a vector.
std::optional<Value> loadLanes(Evaluator& evaluator, Value buffer, Value index);
/// `buffer[index] = value`, if the index holds a vector, or the value is one or a slice. Says whether it was
/// so.
bool storeLanes(Evaluator& evaluator, Value buffer, Value index, Value value);

/// TileLang and TVM offer most of their names from several modules, and move them between releases.
std::optional<Value> findElsewhere(Context& context, llvm::StringRef path);

/// "; " and what to write in the place of a name that tlc leaves out on purpose; otherwise nothing.
std::string adviceOn(llvm::StringRef path);

/// Of a load, a store or an atomic.
Values indicesOf(mlir::Operation* access);

void remarkIgnored(Context& context, const std::string& what);

} // namespace tlc::frontend::tilelang
