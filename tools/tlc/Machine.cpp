// `tlc doctor` and `tlc cache list`.
#include "tools/tlc/Commands.h"
#include "tools/tlc/OutputFiles.h"

#include <fmt/core.h>

namespace tlc::command {

std::string describeMachine() {
  std::string text = fmt::format("tlc {}\n", version());
  for (const Dependency& dependency : findDependencies())
    text += fmt::format("{:8} {}, for {}\n{:8} {}\n", dependency.found ? "found" : "missing", dependency.name,
                        dependency.purpose, "", dependency.detail);
  return text;
}

void listDependencies() { writeFiles({{"-", describeMachine()}}); }

void listCache() {
  const Cache cache = Cache::standard();
  const std::vector<Cache::Entry> entries = cache.entries();
  std::string text;
  std::uint64_t total = 0;
  for (const Cache::Entry& entry : entries) {
    text += fmt::format("{:10}  {}\n", entry.bytes, entry.label);
    total += entry.bytes;
  }
  writeFiles({{"-", text + fmt::format("{:10}  bytes in {} {} of {}, which may hold {} MiB\n", total,
                                       entries.size(), entries.size() == 1 ? "entry" : "entries",
                                       cache.folder(), cache.maxBytes() >> 20)}});
}

} // namespace tlc::command
