// Strings, tuples, lists, sets, dicts, ranges and generators at compile time.
#pragma once

#include "compiler/frontend/Context.h"

namespace tlc::frontend {

/// Gives the next item, or nothing at the end.
using Iterator = std::function<std::optional<Value>()>;

Iterator iterate(Context& context, Value iterable);
Value makeGenerator(Context& context, Iterator next);

Values itemsOf(Context& context, Value iterable);
Integer lengthOf(Context& context, Value container);

/// `item in container`, which is a run-time bool if numbers of run time are involved.
Value contains(Context& context, Value container, Value item);

Value getItem(Context& context, Value container, Value index);
void setItem(Context& context, Value container, Value index, Value item);
Value removeItem(Context& context, Value container, Value index);

/// The position that `index` means in `size` items, counting a negative one from the end.
std::size_t toPosition(Context& context, Value index, std::size_t size);

/// Fails if a container made in `block` would be changed by code that runs an unknown number of times.
void checkChangeable(Context& context, const RunTimeBlock* block, std::string_view what = "a list or dict");

Value makeSet(Context& context, const Values& items);
Dict* makeDict(Context& context);
const Value* findEntry(Context& context, const Dict& dict, Value key);

/// Adds the entries of a dict, or of a list of pairs.
void updateDict(Context& context, Dict& dict, Value entries);

} // namespace tlc::frontend
