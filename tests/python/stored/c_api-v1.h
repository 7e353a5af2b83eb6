/* The C API of tlc, for other languages. It is thread-safe, and never prints or exits.

   A function that can fail returns NULL, or an error that the caller frees. A string or array that a function
   gives lasts as long as the object that it came from. */
#pragma once

#include "tlc/Export.h"

#include <dlpack/dlpack.h>

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tlc_error tlc_error;
typedef struct tlc_program tlc_program;

typedef enum tlc_severity { TLC_ERROR, TLC_WARNING, TLC_REMARK, TLC_NOTE } tlc_severity;

/* A note follows the diagnostic that it belongs to. */
typedef struct tlc_diagnostic {
  tlc_severity severity;
  const char* message;
  const char* file; /* Empty when the message is about no place in the source. */
  int line;
  int column;
} tlc_diagnostic;

/* All of its diagnostics, as the command prints them. */
TLC_API const char* tlc_error_message(const tlc_error* error);
TLC_API const tlc_diagnostic* tlc_error_diagnostics(const tlc_error* error, size_t* count);
TLC_API void tlc_error_free(tlc_error* error);

typedef struct tlc_define {
  const char* name;
  const char* value; /* A Python literal or a dtype's name. */
} tlc_define;

/* Zero or NULL leaves a field at its default. */
typedef struct tlc_compile_options {
  const char* file_name; /* Stands in diagnostics, and imports are looked up beside it. */
  const char* kernel;
  const char* target;
  const char* preferred_family;
  const tlc_define* defines;
  size_t define_count;
  bool fast_math;
} tlc_compile_options;

/* The only function that `tlc::runtime` lacks. `options` may be NULL. */
TLC_API tlc_error* tlc_compile(const char* source, size_t bytes, const tlc_compile_options* options,
                               tlc_program** program);

/* With binaries, saving needs NVRTC or hipRTC, and launching on a GPU does not. */
TLC_API tlc_error* tlc_program_save(const tlc_program* program, const char* path, bool with_binaries);
TLC_API tlc_error* tlc_program_load(const char* path, tlc_program** program);
TLC_API tlc_error* tlc_program_deserialize(const void* data, size_t bytes, tlc_program** program);
TLC_API void tlc_program_free(tlc_program* program);

TLC_API const char* tlc_program_target(const tlc_program* program);
TLC_API const char* tlc_program_source(const tlc_program* program);
/* JSON, which holds the signature. */
TLC_API const char* tlc_program_manifest(const tlc_program* program);
/* Warnings and remarks. */
TLC_API const tlc_diagnostic* tlc_program_diagnostics(const tlc_program* program, size_t* count);
TLC_API tlc_error* tlc_program_binary(const tlc_program* program, const void** data, size_t* bytes);

typedef enum tlc_argument_kind { TLC_TENSOR, TLC_INT, TLC_UINT, TLC_FLOAT, TLC_BOOL } tlc_argument_kind;

typedef struct tlc_argument {
  tlc_argument_kind kind;
  union {
    const DLTensor* as_tensor;
    int64_t as_int;
    uint64_t as_uint;
    double as_float;
    bool as_bool;
  } value;
} tlc_argument;

/* Describes output number `index` for these inputs: fills in all of `output` but its data and device.
   `output->shape` and `output->strides` must each have room for `output->ndim` numbers when it is called. */
TLC_API tlc_error* tlc_program_infer_output(const tlc_program* program, const tlc_argument* inputs,
                                            size_t input_count, size_t index, DLTensor* output);

/* Queues the program on `stream` of the GPU that holds the tensors; host tensors run on the simulator. */
TLC_API tlc_error* tlc_program_launch(const tlc_program* program, const tlc_argument* inputs,
                                      size_t input_count, const DLTensor* outputs, size_t output_count,
                                      void* stream);

TLC_API const char* tlc_version(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */
