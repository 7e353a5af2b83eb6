// What `tlc explain` tells, as text or as a web page.
#pragma once

#include "tlc/tlc.h"

namespace tlc::command {

/// The remarks and warnings under their source lines, then what each kernel costs.
std::string explainAsText(const Program& program);

/// The same, and drawings of each loop's schedule and each fragment's layout. The page needs no script and no
/// other file.
std::string explainAsHtml(const Program& program);

} // namespace tlc::command
