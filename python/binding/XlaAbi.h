// The layout of those parts of XLA's foreign function interface, version 0.3, that a launch needs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tlc::python::xla {

constexpr int kMajorVersion = 0, kMinorVersion = 3;
constexpr int kMetadataExtension = 1, kInvalidArgument = 3;

/// Every record starts with its own size.
struct Header {
  std::size_t size = 0;
  const struct Extension* extension = nullptr;
};

struct Version {
  Header header;
  int major, minor;
};

struct Metadata {
  std::size_t size;
  Version version;
  std::uint32_t traits;
};

struct Extension {
  std::size_t size;
  int kind;
  Extension* next;
  Metadata* metadata; ///< Only in one of that kind.
};

struct Buffer {
  Header header;
  int dtype;
  void* data;
};

struct Buffers {
  Header header;
  std::int64_t count;
  int* kinds;
  Buffer** items;
};

struct Scalar {
  int dtype;
  void* value;
};

struct Attributes {
  Header header;
  std::int64_t count;
  int* kinds;
  void* names;
  Scalar** items;
};

struct ErrorRequest {
  Header header;
  const char* message;
  int code;
};

/// Asks the context of an execution for one value.
template <typename Answer>
struct Query {
  Header header;
  void* context;
  Answer answer;
};

struct Api {
  Header header;
  Version version;
  void* internal;
  void* (*createError)(ErrorRequest*);
  std::array<void*, 3> unused;
  void* (*getStream)(Query<void*>*);
  std::array<void*, 12> alsoUnused;
  void* (*getDevice)(Query<std::int32_t>*);
};

struct CallFrame {
  Header header;
  const Api* api;
  void* context;
  int stage;
  Buffers arguments;
  Buffers results;
  Attributes attributes;
};

} // namespace tlc::python::xla
