// Sources that the front end must refuse, each with its message. In a source, `$` marks the place.
#pragma once

#include "tests/frontend/Compile.h"

namespace tlc::frontend {

struct Case {
  std::string source;
  std::string message; ///< How it starts.
  Options options;
};

inline std::ostream& operator<<(std::ostream& stream, const Case& tested) { return stream << tested.message; }

class Error : public testing::TestWithParam<Case> {};

inline Case inKernel(const std::string& body, const std::string& message) {
  return {kernelWith(body), message};
}

inline Case withTiles(const std::string& body, const std::string& message) {
  return inKernel(
      "s = T.alloc_shared((16, 32), T.float16)\nf = T.alloc_fragment((16, 16), T.float32)\n" + body, message);
}

/// `lines` follow the head of a direct-form kernel.
inline Case inFunction(const std::string& lines, const std::string& message, const Options& options = {}) {
  return {"import tlc, tlc.language as T\n@tlc.jit\n" + lines, message, options};
}

} // namespace tlc::frontend
