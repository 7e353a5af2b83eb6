// A saved program is a sealed JSON list of variants, of which a launch takes the first that fits.
#include "runtime/program/Variants.h"
#include "runtime/storage/Files.h"
#include "runtime/storage/Schemas.h"
#include "runtime/storage/Writing.h"

#include "llvm/Support/Base64.h"
#include "llvm/Support/FormatVariadic.h"

#include <fmt/format.h>

#include <numeric>

namespace tlc {
namespace runtime {
namespace {

constexpr std::string_view kFormat = "tlc.program";
constexpr int kVersion = 3;

struct SavedVariant {
  std::string source;
  Manifest manifest;
  std::vector<Diagnostic> diagnostics;
  std::string ptx;
  std::string binary; ///< In Base64; empty if it was left out.
  ResourceReport resources;
};

} // namespace

template <>
struct Schema<SavedVariant> {
  static void fields(const auto& field, auto& value) {
    field("source", value.source);
    field("manifest", value.manifest);
    field("diagnostics", value.diagnostics);
    field("ptx", value.ptx);
    field("binary", value.binary);
    field("resources", value.resources);
  }
};

namespace {

SavedVariant toSaved(const CompiledVariant& variant, bool withBinary) {
  const Assembly assembly = withBinary ? variant.assembly() : Assembly{};
  return {variant.source,
          variant.manifest,
          variant.diagnostics,
          assembly.ptx,
          llvm::encodeBase64(assembly.binary),
          assembly.resources};
}

std::shared_ptr<const CompiledVariant> fromSaved(SavedVariant saved) {
  auto variant = std::make_shared<CompiledVariant>();
  variant->source = std::move(saved.source);
  variant->manifest = std::move(saved.manifest);
  variant->diagnostics = std::move(saved.diagnostics);
  std::vector<char> binary;
  expected(!llvm::errorToBool(llvm::decodeBase64(saved.binary, binary)));
  if (!binary.empty())
    variant->stored = {std::move(saved.ptx), {binary.begin(), binary.end()}, std::move(saved.resources)};
  return variant;
}

/// Version 1 knew no clusters. Up to version 2, the kernels made all checks themselves.
void migrate(llvm::json::Value& variants, int version) {
  for (llvm::json::Value& variant : *expected(variants.getAsArray())) {
    llvm::json::Object& manifest = *expected(expected(variant.getAsObject())->getObject("manifest"));
    if (version < 2)
      for (llvm::json::Value& launch : *expected(manifest.getArray("launches")))
        (*expected(launch.getAsObject()))["cluster"] = 1;
    if (version < 3)
      (*expected(manifest.getObject("signature")))["checks"] = llvm::json::Array();
  }
}

class SavedProgram final : public VariantSource {
public:
  explicit SavedProgram(std::string_view bytes) {
    const auto [version, contents] = unseal(kFormat, kVersion, bytes);
    llvm::json::Value json = *expected(llvm::expectedToOptional(llvm::json::parse(contents)));
    migrate(json, version);
    std::vector<SavedVariant> saved;
    fromJson(json, saved);
    expected(!saved.empty());
    for (SavedVariant& variant : saved)
      variants_.push_back(fromSaved(std::move(variant)));
  }

  const Signature& signature() const override { return variants_.front()->manifest.signature; }
  const std::string& target() const override { return variants_.front()->manifest.target; }
  Variants compiled() override { return variants_; }

  /// An earlier release assumed divisors of more sizes.
  VariantKey fastest() const override {
    VariantKey key = VariantSource::fastest();
    for (const auto& variant : variants_)
      for (const auto [name, size] : llvm::zip(signature().sizes, key.sizes))
        size.divisor = std::lcm(size.divisor, variant->manifest.assumptions.sizes.at(name).divisor);
    return key;
  }

  std::shared_ptr<const CompiledVariant> variant(const VariantKey& key) override {
    const Assumptions known = key.assumptions(signature());
    std::vector<std::string> fewest;
    for (const auto& variant : variants_) {
      std::vector<std::string> unmet = unmetAssumptions(known, variant->manifest.assumptions);
      if (unmet.empty())
        return variant;
      if (fewest.empty() || unmet.size() <= fewest.size())
        fewest = std::move(unmet);
    }
    throw Error(
        fmt::format("{} was saved without its general variant, and no other takes these arguments; the "
                    "nearest needs {}",
                    signature().name, fmt::join(fewest, ", and ")));
  }

  bool offers(const VariantKey& key) override {
    const Assumptions known = key.assumptions(signature());
    return llvm::any_of(variants_,
                        [&](const auto& variant) { return implies(known, variant->manifest.assumptions); });
  }

private:
  Variants variants_;
};

Program open(std::string_view bytes, std::string_view name) {
  try {
    return VariantSource::toProgram(std::make_shared<SavedProgram>(bytes));
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read {}: {}", name, error.diagnostics().front().message));
  }
}

} // namespace
} // namespace runtime

std::string Program::manifest() const { return llvm::formatv("{0:2}\n", runtime::toJson(shown_->manifest)); }

std::string Program::serialize(const SaveOptions& options) const {
  llvm::json::Array variants;
  for (const auto& variant : runtime::variantsToKeep(runtime::VariantSource::of(*this), options.general))
    variants.push_back(runtime::toJson(runtime::toSaved(*variant, options.binaries)));
  return runtime::seal(runtime::kFormat, runtime::kVersion,
                       llvm::formatv("{0}\n", llvm::json::Value(std::move(variants))).str());
}

void Program::save(const std::string& path, const SaveOptions& options) const {
  runtime::writeFile(path, std::string_view(serialize(options)));
}

Program deserialize(std::string_view bytes) { return runtime::open(bytes, "the saved program"); }

Program loadProgram(const std::string& path) { return runtime::open(runtime::readFile(path), path); }

} // namespace tlc
