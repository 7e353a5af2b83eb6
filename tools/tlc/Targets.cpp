// `tlc targets`: the targets, then their matrix instructions, as Markdown tables.
#include "tools/tlc/Commands.h"
#include "tools/tlc/OutputFiles.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/format.h>

#include <algorithm>

namespace tlc::command {
namespace {

using Row = std::vector<std::string>;

std::string listed(const std::vector<std::string>& names) {
  return fmt::format("{}", fmt::join(names, ", "));
}

/// The first row is the heading.
std::string formatTable(std::vector<Row> rows) {
  Row rule(rows.front().size());
  for (const Row& row : rows)
    for (std::size_t column = 0; column < row.size(); ++column)
      rule[column].resize(std::max(rule[column].size(), row[column].size()), '-');
  rows.insert(rows.begin() + 1, rule);

  std::string text;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      text += fmt::format("| {:<{}} ", row[column], rule[column].size());
    text += "|\n";
  }
  return text;
}

std::string targetTable(const std::vector<TargetInfo>& all) {
  std::vector<Row> rows = {{"target", "GPUs", "wave", "shared memory", "families"}};
  for (const TargetInfo& target : all)
    rows.push_back({target.name, target.description, std::to_string(target.waveSize),
                    fmt::format("{} KiB", target.sharedBytesPerBlock / 1024), listed(target.families)});
  return formatTable(rows);
}

/// Three or more neighbours are written as a range.
std::string targetsWith(const InstructionInfo& instruction, const std::vector<TargetInfo>& all) {
  const auto has = [&](const TargetInfo& target) {
    return llvm::is_contained(target.instructions, instruction);
  };
  std::vector<std::string> names;
  for (auto first = llvm::find_if(all, has); first != all.end();) {
    const auto end = std::find_if_not(first, all.end(), has);
    const auto count = end - first;
    names.push_back(count == 1 ? first->name
                               : first->name + (count == 2 ? ", " : " to ") + std::prev(end)->name);
    first = std::find_if(end, all.end(), has);
  }
  return listed(names);
}

std::string operandsOf(const InstructionInfo& instruction) {
  return listed(instruction.operandTypes) +
         (instruction.scaleBlock > 0
              ? fmt::format("; {} per {}", instruction.scaleType, instruction.scaleBlock)
              : "");
}

std::string instructionTable(const std::vector<TargetInfo>& all) {
  std::vector<Row> rows = {{"instruction", "m x n x k", "A and B", "accumulator", "targets"}};
  for (const TargetInfo& target : all)
    for (const InstructionInfo& instruction : target.instructions) {
      Row row = {instruction.name, instruction.shape, operandsOf(instruction), instruction.accumulatorType,
                 targetsWith(instruction, all)};
      if (!llvm::is_contained(rows, row))
        rows.push_back(std::move(row));
    }
  return formatTable(rows);
}

} // namespace

void listTargets() {
  const std::vector<TargetInfo> all = targets();
  writeFiles({{"-", targetTable(all) + "\n" + instructionTable(all)}});
}

} // namespace tlc::command
