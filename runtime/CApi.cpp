// The C API, over the C++ one.
#include "runtime/CApi.h"

#include <fmt/core.h>

#include <utility>

using namespace tlc;
using namespace tlc::runtime;

namespace {

std::vector<tlc_diagnostic> flatten(const std::vector<Diagnostic>& diagnostics) {
  std::vector<tlc_diagnostic> flat;
  const auto add = [&](tlc_severity severity, const std::string& message, const SourceLocation& location) {
    flat.push_back({severity, message.c_str(), location.file.c_str(), location.line, location.column});
  };
  for (const Diagnostic& diagnostic : diagnostics) {
    add(static_cast<tlc_severity>(diagnostic.severity), diagnostic.message, diagnostic.location);
    for (const Diagnostic::Note& note : diagnostic.notes)
      add(TLC_NOTE, note.message, note.location);
  }
  return flat;
}

Argument convert(const tlc_argument& argument) {
  switch (argument.kind) {
  case TLC_TENSOR: return *notNull(argument.value.as_tensor, "as_tensor");
  case TLC_INT: return argument.value.as_int;
  case TLC_UINT: return argument.value.as_uint;
  case TLC_FLOAT: return argument.value.as_float;
  case TLC_BOOL: return argument.value.as_bool;
  }
  throw Error("an argument's kind is no tlc_argument_kind");
}

std::vector<Argument> argumentsOf(const tlc_argument* inputs, std::size_t count) {
  std::vector<Argument> arguments;
  arguments.reserve(count);
  for (const tlc_argument& input : spanOf(inputs, count, "inputs"))
    arguments.push_back(convert(input));
  return arguments;
}

const Program& programOf(const tlc_program* program) { return notNull(program, "program")->program; }

} // namespace

void runtime::describeOutput(std::span<const TensorType> types, std::size_t index, DLTensor* described) {
  if (index >= types.size())
    throw Error(fmt::format("there is no output {}: the program has {}", index, types.size()));
  const TensorType& type = types[index];
  DLTensor& output = *notNull(described, "output");
  if (std::cmp_less(output.ndim, type.shape.size()))
    throw Error(fmt::format("the output has {} dimensions, but there is room for {}", type.shape.size(),
                            output.ndim));
  output.ndim = static_cast<int>(type.shape.size());
  output.dtype = dataTypeOf(type.dtype);
  output.byte_offset = 0;
  std::int64_t step = 1;
  for (int dimension = output.ndim; dimension-- > 0; step *= type.shape[dimension]) {
    notNull(output.shape, "shape")[dimension] = type.shape[dimension];
    notNull(output.strides, "strides")[dimension] = type.strides.empty() ? step : type.strides[dimension];
  }
}

// NOLINTBEGIN(readability-identifier-naming): C's names
tlc_error::tlc_error(Error thrown) : error(std::move(thrown)), diagnostics(flatten(error.diagnostics())) {}

tlc_program::tlc_program(Program compiled)
    : program(std::move(compiled)), manifest(program.manifest()),
      diagnostics(flatten(program.diagnostics())) {}

const char* tlc_error_message(const tlc_error* error) { return error->error.what(); }

const tlc_diagnostic* tlc_error_diagnostics(const tlc_error* error, size_t* count) {
  *count = error->diagnostics.size();
  return error->diagnostics.data();
}

void tlc_error_free(tlc_error* error) { delete error; }

tlc_error* tlc_program_save(const tlc_program* program, const char* path, bool with_binaries) {
  return errorOf([&] { programOf(program).save(notNull(path, "path"), {.binaries = with_binaries}); });
}

tlc_error* tlc_program_load(const char* path, tlc_program** program) {
  return giveProgram(program, [&] { return loadProgram(notNull(path, "path")); });
}

tlc_error* tlc_program_deserialize(const void* data, size_t bytes, tlc_program** program) {
  return giveProgram(program,
                     [&] { return deserialize({static_cast<const char*>(notNull(data, "data")), bytes}); });
}

void tlc_program_free(tlc_program* program) { delete program; }

const char* tlc_program_target(const tlc_program* program) { return program->program.target().c_str(); }

const char* tlc_program_source(const tlc_program* program) { return program->program.source().c_str(); }

const char* tlc_program_manifest(const tlc_program* program) { return program->manifest.c_str(); }

const tlc_diagnostic* tlc_program_diagnostics(const tlc_program* program, size_t* count) {
  *count = program->diagnostics.size();
  return program->diagnostics.data();
}

tlc_error* tlc_program_binary(const tlc_program* program, const void** data, size_t* bytes) {
  return errorOf([&] {
    const std::string& binary = programOf(program).binary();
    *notNull(data, "data") = binary.data();
    *notNull(bytes, "bytes") = binary.size();
  });
}

tlc_error* tlc_program_infer_output(const tlc_program* program, const tlc_argument* inputs,
                                    size_t input_count, size_t index, DLTensor* output) {
  return errorOf([&] {
    describeOutput(programOf(program).inferOutputs(argumentsOf(inputs, input_count)), index, output);
  });
}

tlc_error* tlc_program_launch(const tlc_program* program, const tlc_argument* inputs, size_t input_count,
                              const DLTensor* outputs, size_t output_count, void* stream) {
  return errorOf([&] {
    programOf(program).launch(argumentsOf(inputs, input_count), spanOf(outputs, output_count, "outputs"),
                              stream);
  });
}

tlc_error* tlc_program_compare(const tlc_program* program, const tlc_argument* inputs, size_t input_count,
                               const DLTensor* outputs, size_t output_count, void* stream) {
  return errorOf([&] {
    programOf(program).compare(argumentsOf(inputs, input_count), spanOf(outputs, output_count, "outputs"),
                               stream);
  });
}

const char* tlc_version() { return TLC_VERSION; }
// NOLINTEND(readability-identifier-naming)
