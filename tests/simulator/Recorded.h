// Reads the layouts that were recorded from the vendors' tools, in kernels/*_layouts.txt.
#pragma once

#include "runtime/simulator/products/Fragments.h"

#include <sstream>
#include <string>
#include <vector>

namespace tlc::test {

/// The cells of each lane.
using Table = std::vector<std::vector<simulator::Cell>>;

inline Table recordedTable(const std::string& file, const std::string& name, char matrix) {
  Table table;
  std::istringstream text(file);
  for (std::string line; std::getline(text, line);) {
    if (!line.starts_with(name + ' ' + matrix + ' '))
      continue;
    std::istringstream words(line.substr(line.find(':') + 1));
    std::vector<simulator::Cell>& cells = table.emplace_back();
    char comma = 0;
    for (simulator::Cell cell{}; words >> cell.row >> comma >> cell.column;)
      cells.push_back(cell);
  }
  return table;
}

inline Table cellsOf(const simulator::Fragments& fragments, int lanes) {
  Table table(lanes);
  for (int lane = 0; lane < lanes; ++lane)
    for (int element = 0; element < fragments.elements(); ++element)
      table[lane].push_back(fragments.cellOf(lane, element));
  return table;
}

} // namespace tlc::test
