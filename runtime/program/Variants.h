// The compiled forms of one program, each for some kind of arguments.
#pragma once

#include "runtime/program/Assembly.h"
#include "runtime/program/VariantKey.h"
#include "runtime/support/Memo.h"
#include "runtime/trace/Stamps.h"
#include "tlc/Program.h"

namespace tlc {

struct CompiledVariant {
  std::string source;
  Manifest manifest;
  std::vector<Diagnostic> diagnostics;
  std::vector<std::string> instructions;        ///< The rows of the target's table that its products take.
  std::vector<std::string> withoutInstructions; ///< Those that it was compiled to avoid.
  std::optional<runtime::Assembly> stored;      ///< Of a program that was saved with its binaries.
  /// Of a variant that is traced. Its signature ends with one more scalar, the address of their buffer.
  std::optional<runtime::StampTable> stamps;
  mutable runtime::Lazy<runtime::Assembly> assembled;

  const runtime::Assembly& assembly() const {
    return stored ? *stored : assembled.get([&] { return runtime::assemble(source, manifest); });
  }
};

namespace runtime {

using Variants = std::vector<std::shared_ptr<const CompiledVariant>>;

/// The compiler, or a saved program. Thread-safe.
class VariantSource {
public:
  virtual ~VariantSource() = default;

  virtual const Signature& signature() const = 0;
  virtual const std::string& target() const = 0;
  /// The most that any of its variants assumes.
  virtual VariantKey fastest() const { return VariantKey::fastest(signature()); }
  /// One that assumes no more than `key`.
  virtual std::shared_ptr<const CompiledVariant> variant(const VariantKey& key) = 0;
  /// The same, without any instruction that fails its self-check on the device.
  virtual std::shared_ptr<const CompiledVariant> variantOn(const std::shared_ptr<Device>& /*device*/,
                                                           Stream /*stream*/, const VariantKey& key) {
    return variant(key);
  }
  /// Whether `variant` would succeed. Trying adds nothing to `compiled`.
  virtual bool offers(const VariantKey& /*key*/) { return true; }
  /// Those that exist so far.
  virtual Variants compiled() = 0;

  /// Empty for a line that is not at hand.
  virtual std::string lineText(const std::string& /*file*/, int /*line*/) const { return ""; }
  virtual std::string printIr(const Assumptions& /*assumptions*/, Stage /*stage*/) { throw withoutIr(); }
  virtual std::vector<FragmentLayout> describeLayouts(const Assumptions& /*assumptions*/) {
    throw withoutIr();
  }
  virtual std::vector<LoopSchedule> describeSchedules(const Assumptions& /*assumptions*/) {
    throw withoutIr();
  }
  /// One of this source's variants, compiled again to record stamps. It is none of the `compiled` ones.
  virtual std::shared_ptr<const CompiledVariant> withStamps(const CompiledVariant& /*variant*/,
                                                            const TraceOptions& /*options*/) {
    throw Error("a saved program cannot be traced; compile its source");
  }

  /// The public face of a source, and the way back.
  static Program toProgram(std::shared_ptr<VariantSource> source);
  static VariantSource& of(const Program& program);

private:
  static Error withoutIr() { return Error("a saved program holds no IR or layouts; compile its source"); }
};

/// What goes into a saved or exported program: the variants that assume most come first. A kernel that
/// needs something of its arguments has no general variant, and gets the most general ones that compile.
Variants variantsToKeep(VariantSource& source, bool withGeneral);

} // namespace runtime
} // namespace tlc
