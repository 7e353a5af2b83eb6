// The extension module `tlc._native`, a thin layer over the public C++ API; tlc/_native.pyi declares it.
#include "python/binding/Ops.h"
#include "python/binding/Packing.h"
#include "python/binding/Reports.h"
#include "python/binding/Shortcuts.h"
#include "python/binding/Tensor.h"
#include "python/binding/Watches.h"
#include "python/binding/Xla.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <functional>

namespace nb = nanobind;
using namespace nb::literals;

namespace tlc::python {
namespace {

using Inputs = std::vector<Input>;
using Tensors = std::vector<const Tensor*>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Other Python threads run meanwhile, since a report may have to wait for NVRTC.
template <typename... Arguments>
decltype(auto) invokeWithoutGil(const Arguments&... arguments) {
  nb::gil_scoped_release release;
  return std::invoke(arguments...);
}

template <auto Getter>
nb::object report(const Program& program) {
  return toPython(invokeWithoutGil(Getter, program));
}

template <typename Launchable>
void launch(const Launchable& launchable, const Inputs& inputs, const Tensors& outputs,
            std::uintptr_t stream) {
  launchable.launch(argumentsOf(inputs), viewsOf(outputs), reinterpret_cast<Stream>(stream));
}

template <typename Launchable>
Trace trace(const Launchable& launchable, const Inputs& inputs, const Tensors& outputs, std::uintptr_t stream,
            int blocks, int stamps, bool lines) {
  return launchable.trace(argumentsOf(inputs), viewsOf(outputs), reinterpret_cast<Stream>(stream),
                          {blocks, stamps, lines});
}

std::string stringOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::bytes bytesOf(const std::string& text) { return nb::bytes(text.data(), text.size()); }

Program compileFor(const nb::bytes& text, const nb::bytes& fileName, CompileOptions options,
                   const std::map<std::string, const Tensor*>& named, const Tensors& positional,
                   const std::function<void(nb::object)>& warn) {
  // The wrapper of a Python function takes the GIL when it is copied or dropped.
  if (warn)
    options.onWarning = [warn](const Diagnostic& warning) {
      const nb::gil_scoped_acquire acquire;
      warn(toPython(warning));
    };
  for (const auto& [name, tensor] : named)
    options.arguments[name] = tensor->type();
  for (const Tensor* tensor : positional)
    options.positionalArguments.push_back(tensor->type());
  return invokeWithoutGil(&compile, stringOf(text), options, stringOf(fileName));
}

void bindTensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def(nb::init<nb::handle, const std::optional<std::string>&, bool>(), "source"_a,
           "dtype"_a = nb::none(), "immutable"_a = false)
      .def(nb::init<std::uintptr_t, Shape, Shape, const std::string&, Place>())
      .def_prop_ro("address",
                   [](const Tensor& tensor) {
                     return reinterpret_cast<std::uintptr_t>(tensor.view().data) + tensor.view().byte_offset;
                   })
      .def_prop_ro("strides",
                   [](const Tensor& tensor) {
                     return toPython(
                         Shape(tensor.view().strides,
                               tensor.view().strides + (tensor.view().strides ? tensor.view().ndim : 0)));
                   })
      .def_prop_ro("shape", [](const Tensor& tensor) { return toPython(tensor.type().shape); })
      .def_prop_ro("dtype", [](const Tensor& tensor) { return nameOf(tensor.view().dtype); })
      .def_prop_ro("writable", &Tensor::writable)
      .def_prop_ro("place", [](const Tensor& tensor) {
        return Place(tensor.view().device.device_type, tensor.view().device.device_id);
      });
  module.def("carrier_of", &carrierOf);
}

void bindCache(nb::module_& module) {
  module.def("recall", [](const std::string& key) -> std::optional<nb::bytes> {
    const std::optional<std::string> value = Cache::standard().find({key});
    return value ? std::optional(bytesOf(*value)) : std::nullopt;
  });
  module.def("remember", [](const std::string& key, const std::string& label, const nb::bytes& value) {
    Cache::standard().store({key}, label, stringOf(value));
  });
}

using Bytes = nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

std::span<std::byte> spanOf(const Bytes& bytes) {
  return std::as_writable_bytes(std::span(bytes.data(), bytes.size()));
}

void bindDevices(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def_static("simulator",
                  [](std::uint64_t seed, bool sanitize) { return Device::simulator({seed, sanitize}); })
      .def_static("holding", [](Place place) { return Device::holding(deviceAt(place)); })
      .def_static("automatic", [] { return Device::automatic(); })
      .def("multiprocessors", &Device::multiprocessors)
      .def("runs", &Device::runs)
      .def("default_target", &defaultTarget)
      .def("allocate", &allocate)
      .def("description", &Device::description)
      .def("download",
           [](const Device& device, std::uintptr_t address, const Bytes& bytes) {
             device.download(spanOf(bytes), reinterpret_cast<const void*>(address));
           })
      .def("upload",
           [](const Device& device, std::uintptr_t address, const Bytes& bytes) {
             device.upload(reinterpret_cast<void*>(address), spanOf(bytes));
           })
      .def(
          "synchronize",
          [](const Device& device, std::uintptr_t stream) {
            device.synchronize(reinterpret_cast<Stream>(stream));
          },
          WithoutGil());
  module.def("gpu_count", &Device::gpuCount);
  module.def("has_nvrtc", &hasNvrtc);
  module.def("has_hiprtc", &hasHiprtc);
  module.def("add_nvrtc_search_path", [](const nb::bytes& folder) { addNvrtcSearchPath(stringOf(folder)); });
  module.def("targets", [] { return toPython(targets()); });
}

void bindPrograms(nb::module_& module) {
  nb::enum_<GradientOptions::Part>(module, "GradientPart")
      .value("whole", GradientOptions::Part::Whole)
      .value("forward", GradientOptions::Part::Forward)
      .value("backward", GradientOptions::Part::Backward);

  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::init<>())
      .def_rw("kernel", &CompileOptions::kernel)
      .def_rw("defines", &CompileOptions::defines)
      .def_rw("target", &CompileOptions::target)
      .def_rw("fast_math", &CompileOptions::fastMath)
      .def_rw("prefer", &CompileOptions::preferredFamily)
      .def_rw("multiprocessors", &CompileOptions::multiprocessors)
      .def("differentiate",
           [](CompileOptions& options, std::vector<std::string> wrt, bool deterministic,
              GradientOptions::Part part) { options.gradient = {std::move(wrt), deterministic, part}; })
      .def("add_module",
           [](CompileOptions& options, const std::string& name, const nb::bytes& text,
              const nb::bytes& fileName) { options.modules[name] = {stringOf(text), stringOf(fileName)}; });

  nb::enum_<Stage>(module, "Stage")
      .value("input", Stage::Input)
      .value("tile", Stage::Tile)
      .value("simt", Stage::Simt);

  nb::class_<Trace>(module, "Trace")
      .def("sites", [](const Trace& recorded) { return toPython(recorded.sites); })
      .def("tracks", [](const Trace& recorded) { return toPython(recorded.tracks); })
      .def("warnings", [](const Trace& recorded) { return toPython(recorded.warnings); })
      .def("json", &Trace::json, WithoutGil());
  module.attr("TRACED_BLOCKS") = TraceOptions().blocks;
  module.attr("TRACED_STAMPS") = TraceOptions().stamps;

  nb::class_<Kernel>(module, "LoadedProgram")
      .def("trace", &trace<Kernel>, WithoutGil())
      .def("launch", &launch<Kernel>, WithoutGil())
      .def(
          "measure",
          [](const Kernel& kernel, const Inputs& inputs, const Tensors& outputs, std::uintptr_t stream) {
            return kernel.measure(argumentsOf(inputs), viewsOf(outputs), reinterpret_cast<Stream>(stream));
          },
          WithoutGil());

  nb::class_<Program>(module, "Program")
      .def("target", &report<&Program::target>)
      .def("signature", &report<&Program::signature>)
      .def("diagnostics", &report<&Program::diagnostics>)
      .def("warnings",
           [](const Program& program) {
             std::vector<Diagnostic> warnings;
             std::ranges::copy_if(program.diagnostics(), std::back_inserter(warnings), [](const auto& one) {
               return one.severity == Diagnostic::Severity::Warning;
             });
             return toPython(warnings);
           })
      .def("source", &report<&Program::source>)
      .def("kernels", &report<&Program::kernels>)
      .def("schedules", &report<&Program::schedules>)
      .def("ptx", &report<&Program::ptx>)
      .def("resources", &report<&Program::resources>)
      .def("ir", &Program::ir, WithoutGil())
      .def("manifest", &report<&Program::manifest>)
      .def("binary",
           [](const Program& program) { return bytesOf(invokeWithoutGil(&Program::binary, program)); })
      .def("serialize",
           [](const Program& program, bool binaries, bool general) {
             return bytesOf(invokeWithoutGil(&Program::serialize, program, SaveOptions{binaries, general}));
           })
      .def("save",
           [](const Program& program, const nb::bytes& path, bool binaries, bool general) {
             invokeWithoutGil(&Program::save, program, stringOf(path), SaveOptions{binaries, general});
           })
      .def("infer_outputs",
           [](const Program& program, const Inputs& inputs) {
             return toPython(program.inferOutputs(argumentsOf(inputs)));
           })
      .def(
          "variant_for",
          [](const Program& program, const Inputs& inputs, const Tensors& outputs) {
            return program.variantFor(argumentsOf(inputs), viewsOf(outputs));
          },
          WithoutGil())
      .def("load", &Program::load, WithoutGil())
      .def("launch", &launch<Program>, WithoutGil())
      .def("trace", &trace<Program>, WithoutGil())
      .def(
          "with_stamps",
          [](const Program& program, int blocks, int stamps) { return program.withStamps({blocks, stamps}); },
          WithoutGil())
      .def(
          "compare",
          [](const Program& program, const Inputs& inputs, const Tensors& outputs, std::uintptr_t stream,
             std::uint64_t seed, bool sanitize) {
            program.compare(argumentsOf(inputs), viewsOf(outputs), reinterpret_cast<Stream>(stream),
                            {seed, sanitize});
          },
          WithoutGil());

  module.def("compile", &compileFor, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("deserialize", [](const nb::bytes& bytes) { return deserialize(stringOf(bytes)); });
  module.def("load_program", [](const nb::bytes& path) { return loadProgram(stringOf(path)); });
  module.attr("NEEDS_ARGUMENTS") = kNeedsArguments;
}

void translateError(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    raiseInPython(error);
  }
}

} // namespace

NB_MODULE(_native, module) {
  // Kernels live in module globals, which Python does not promise to free before it exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(&translateError);
  bindTensors(module);
  bindDevices(module);
  bindPrograms(module);
  bindPacking(module);
  bindCache(module);
  bindWatches(module);
  bindShortcuts(module);
  bindOps(module);
  bindXla(module);
  module.def("version", &version);
}

} // namespace tlc::python
