// A program on one device: picks the variant for each call, and loads it on first use.
#pragma once

#include "runtime/launch/Binding.h"
#include "runtime/program/Variants.h"

namespace tlc::runtime {

class Executable {
public:
  /// Throws if the device cannot run the program's target.
  Executable(std::shared_ptr<VariantSource> variants, std::shared_ptr<Device> device);

  const Signature& signature() const { return variants_->signature(); }

  void launch(Binding& binding, Stream stream);
  /// For tensors that have been copied to this device, wherever the binding says that they were passed.
  void launchRelocated(Binding binding, Stream stream) { run(binding, stream); }
  Trace trace(std::span<const Argument> inputs, std::span<const DLTensor> outputs, Stream stream,
              const TraceOptions& options);

  Device& device() const { return *device_; }
  const std::shared_ptr<VariantSource>& variants() const { return variants_; }

private:
  struct Loaded {
    std::shared_ptr<const CompiledVariant> variant;
    std::unique_ptr<Module> module;
  };

  void run(Binding& binding, Stream stream);
  void run(const Loaded& loaded, Binding& binding, Stream stream);
  const Loaded& load(const VariantKey& key, Stream stream);
  Error withSourceLines(const Error& error) const;

  std::shared_ptr<VariantSource> variants_;
  std::shared_ptr<Device> device_;
  VariantKey fastest_ = variants_->fastest();
  Memo<VariantKey, Loaded> loaded_; ///< After `device_`, which outlives its modules.
  Memo<const CompiledVariant*, Loaded> stamped_;
};

} // namespace tlc::runtime
