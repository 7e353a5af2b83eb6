// A compiled computation names a launch by a key, and gives it only addresses.
#include "python/binding/Xla.h"

#include "python/binding/Tensor.h"
#include "python/binding/XlaAbi.h"

#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <forward_list>
#include <map>
#include <mutex>

namespace nb = nanobind;

namespace tlc::python {
namespace {

class Launch {
public:
  /// The tensors are contiguous, and have no memory.
  Launch(Program program, const std::vector<Input>& inputs, const std::vector<const Tensor*>& outputs)
      : program_(std::move(program)), inputs_(argumentsOf(inputs)), outputs_(viewsOf(outputs)) {
    for (DLTensor* tensor : tensorsOf(inputs_, outputs_)) {
      tensor->shape = shapes_.emplace_front(tensor->shape, tensor->shape + tensor->ndim).data();
      tensor->strides = nullptr;
    }
  }

  void start(std::span<void* const> addresses, DLDevice place, Stream stream) const {
    std::vector inputs = inputs_;
    std::vector outputs = outputs_;
    auto address = addresses.begin();
    for (DLTensor* tensor : tensorsOf(inputs, outputs)) {
      tensor->data = *address++;
      tensor->device = place;
    }
    program_.launch(inputs, outputs, stream);
  }

private:
  static std::vector<DLTensor*> tensorsOf(std::vector<Argument>& inputs, std::vector<DLTensor>& outputs) {
    std::vector<DLTensor*> tensors;
    for (Argument& input : inputs)
      if (auto* tensor = std::get_if<DLTensor>(&input))
        tensors.push_back(tensor);
    for (DLTensor& output : outputs)
      tensors.push_back(&output);
    return tensors;
  }

  Program program_;
  std::vector<Argument> inputs_;
  std::vector<DLTensor> outputs_;
  std::forward_list<Shape> shapes_;
};

/// Never destroyed, since XLA does not say when it drops a computation.
struct Registry {
  std::mutex mutex;
  std::map<std::int64_t, XlaLaunch> launches;

  static Registry& get() {
    static auto& registry = *new Registry;
    return registry;
  }

  const XlaLaunch& at(std::int64_t key) {
    const std::scoped_lock lock(mutex);
    const auto found = launches.find(key);
    if (found == launches.end())
      throw Error("this computation holds a tlc kernel that was not traced in this process");
    return found->second;
  }
};

template <DLDeviceType kDevice>
void* handle(const xla::CallFrame* frame) {
  // XLA asks this when the handler is registered. An older one refuses a later version than its own.
  if (const xla::Extension* asked = frame->header.extension;
      asked && asked->kind == xla::kMetadataExtension) {
    asked->metadata->version = {
        {sizeof(xla::Version)}, xla::kMajorVersion, std::min(xla::kMinorVersion, frame->api->version.minor)};
    asked->metadata->traits = 0;
    return nullptr;
  }
  xla::Query<void*> stream{{sizeof stream}, frame->context, nullptr};
  xla::Query<std::int32_t> device{{sizeof device}, frame->context, 0};
  if (kDevice != kDLCPU) {
    if (void* error = frame->api->getStream(&stream))
      return error;
    if (void* error = frame->api->getDevice(&device))
      return error;
  }
  try {
    const auto key = *static_cast<const std::int64_t*>(frame->attributes.items[0]->value);
    std::vector<void*> addresses;
    for (const xla::Buffers* buffers : {&frame->arguments, &frame->results})
      for (const xla::Buffer* buffer : std::span(buffers->items, buffers->count))
        addresses.push_back(buffer->data);
    Registry::get().at(key)(addresses, {kDevice, device.answer}, stream.answer);
    return nullptr;
  } catch (const std::exception& error) {
    xla::ErrorRequest request{{sizeof request}, error.what(), xla::kInvalidArgument};
    return frame->api->createError(&request);
  }
}

} // namespace

void addXlaLaunch(std::int64_t key, const XlaLaunch& launch) {
  Registry& registry = Registry::get();
  const std::scoped_lock lock(registry.mutex);
  registry.launches.try_emplace(key, launch);
}

void bindXla(nb::module_& module) {
  module.def("xla_handler", [](bool isForGpu) {
    return nb::capsule(reinterpret_cast<void*>(isForGpu ? handle<kDLCUDA> : handle<kDLCPU>));
  });
  module.def("add_xla_launch", [](std::int64_t key, const Program& program, const std::vector<Input>& inputs,
                                  const std::vector<const Tensor*>& outputs) {
    addXlaLaunch(key, std::bind_front(&Launch::start, std::make_shared<Launch>(program, inputs, outputs)));
  });
}

} // namespace tlc::python
