// What locations tell about the user's source: names and line numbers.
#include "compiler/emit/Locations.h"

#include "mlir/IR/BuiltinAttributes.h"

using namespace mlir;

namespace tlc::emit {

StringRef userName(Location location) {
  while (auto site = dyn_cast<CallSiteLoc>(location))
    location = site.getCallee();
  auto named = dyn_cast<NameLoc>(location);
  return named ? named.getName().getValue() : "";
}

LineNumbers::LineNumbers(Location program) {
  if (auto place = program->findInstanceOf<FileLineColRange>())
    file_ = place.getFilename();
}

unsigned LineNumbers::lineOf(Location location) {
  if (auto known = lines_.find(location); known != lines_.end())
    return known->second;
  const unsigned line = search(location);
  lines_.try_emplace(location, line);
  return line;
}

unsigned LineNumbers::search(Location location) {
  if (auto place = dyn_cast<FileLineColRange>(location))
    return place.getFilename() == file_ ? place.getStartLine() : 0;

  SmallVector<Location, 2> parts;
  if (auto named = dyn_cast<NameLoc>(location))
    parts = {named.getChildLoc()};
  else if (auto site = dyn_cast<CallSiteLoc>(location))
    parts = {site.getCallee(), site.getCaller()};
  else if (auto fused = dyn_cast<FusedLoc>(location))
    parts.assign(fused.getLocations());
  for (const Location part : parts)
    if (const unsigned line = lineOf(part))
      return line;
  return 0;
}

} // namespace tlc::emit
