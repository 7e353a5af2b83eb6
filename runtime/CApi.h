// The objects behind the handles of the C API.
#pragma once

#include "tlc/Program.h"
#include "tlc/c_api.h"

// NOLINTBEGIN(readability-identifier-naming): C's names
struct tlc_error {
  explicit tlc_error(tlc::Error thrown);

  tlc::Error error;
  std::vector<tlc_diagnostic> diagnostics;
};

struct tlc_program {
  explicit tlc_program(tlc::Program compiled);

  tlc::Program program;
  std::string manifest;
  std::vector<tlc_diagnostic> diagnostics;
};
// NOLINTEND(readability-identifier-naming)

namespace tlc::runtime {

/// No exception may cross into C.
template <typename Work>
tlc_error* errorOf(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const Error& error) {
    return new tlc_error(error);
  } catch (const std::exception& error) {
    return new tlc_error(Error(error.what()));
  }
}

template <typename Pointer>
Pointer notNull(Pointer pointer, const char* name) {
  if (pointer == nullptr)
    throw Error(std::string("'") + name + "' is NULL");
  return pointer;
}

template <typename Item>
std::span<const Item> spanOf(const Item* items, std::size_t count, const char* name) {
  return {count == 0 ? items : notNull(items, name), count};
}

/// Fills in all but the data and the device.
void describeOutput(std::span<const TensorType> types, std::size_t index, DLTensor* described);

/// `*program` is null after a failure.
template <typename Make>
tlc_error* giveProgram(tlc_program** program, const Make& make) {
  return errorOf([&] {
    *notNull(program, "program") = nullptr;
    *program = new tlc_program(make());
  });
}

} // namespace tlc::runtime
