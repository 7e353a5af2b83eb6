// The words that exist so that TileLang's programs compile unedited. docs/migrating.md is their reference.
//
// Table.cpp has all that needs no code: other names for tlc's words, hints, and what is refused. Each other
// file of this folder builds one family of words from the front end's own operations.
#pragma once

#include "compiler/frontend/library/Library.h"

namespace tlc::frontend::tilelang {

/// Adds all of them, after tlc's own words.
void addVocabulary(Library& library);

void remarkIgnored(Context& context, const std::string& what);

} // namespace tlc::frontend::tilelang
