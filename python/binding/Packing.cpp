#include "python/binding/Packing.h"

#include "python/binding/Tensor.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace tlc::python {
namespace {

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using OptionalArray = std::optional<Array>;
using OptionalLength = std::optional<std::int64_t>;

void bindArrays(nb::module_& module) {
  nb::class_<Array>(module, "Array")
      .def("__init__", [](Array* array, const Tensor& tensor) { new (array) Array(tensor.view()); })
      .def_prop_ro("shape", &Array::shape)
      .def_prop_ro("dtype", &Array::dtype)
      .def_prop_ro("bytes", [](Array& array) {
        return nb::ndarray<nb::numpy, std::uint8_t>(array.bytes().data(), {array.bytes().size()});
      });
  nb::enum_<BitOrder>(module, "BitOrder").value("low", BitOrder::Low).value("high", BitOrder::High);
  module.def("pack", &pack, WithoutGil());
  module.def("unpack", &unpack, WithoutGil());
}

void bindWeights(nb::module_& module) {
  nb::class_<Quantized>(module, "Quantized")
      .def(nb::init<std::string, std::int64_t, Array, Array, OptionalArray, OptionalArray, bool,
                    OptionalArray, OptionalLength, OptionalArray>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(),
           nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def_ro("dtype", &Quantized::dtype)
      .def_ro("columns", &Quantized::columns)
      .def_ro("codes", &Quantized::codes)
      .def_ro("scales", &Quantized::scales)
      .def_ro("zeros", &Quantized::zeros)
      .def_ro("order", &Quantized::order)
      .def_ro("interleaved", &Quantized::interleaved)
      .def_ro("offsets", &Quantized::offsets)
      .def_ro("group_length", &Quantized::groupLength)
      .def_ro("tensor_scale", &Quantized::tensorScale);
  module.attr("PER_CHANNEL") = QuantizeOptions::kPerChannel;
  module.attr("PER_TENSOR") = QuantizeOptions::kPerTensor;
  module.def(
      "quantize",
      [](const Array& weights, std::string_view dtype, std::int64_t groupSize, bool zeroPoint, bool roundUp) {
        return quantize(weights, dtype, {groupSize, zeroPoint, roundUp});
      },
      WithoutGil());
  module.def("validate_quantized", &validate, WithoutGil());
  module.def("ternarize", &ternarize, WithoutGil());
  module.def("dequantize", &dequantize, WithoutGil());
  module.def("interleave", &interleave, WithoutGil());
  module.def(
      "save_quantized",
      [](const Quantized& weights, const std::filesystem::path& path) { saveQuantized(weights, path); },
      WithoutGil());
  module.def(
      "load_quantized", [](const std::filesystem::path& path) { return loadQuantized(path); }, WithoutGil());
}

void bindImporters(nb::module_& module) {
  module.def(
      "import_gptq",
      [](const Array& qweight, const Array& qzeros, const Array& scales, const OptionalArray& groupIndices,
         int bits, int version, OptionalLength groupSize) {
        return importGptq(qweight, qzeros, scales, groupIndices, {bits, version, groupSize});
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(),
      WithoutGil());
  module.def("import_awq", &importAwq, WithoutGil());
  module.def("import_gpt_oss", &importGptOss, WithoutGil());
  module.def("import_modelopt", &importModelOpt, WithoutGil());
  module.def("import_compressed_tensors", &importCompressedTensors, nb::arg(), nb::arg(), nb::arg().none(),
             WithoutGil());
  module.def("import_bitnet", &importBitNet, WithoutGil());
  module.def("import_torchao",
             nb::overload_cast<const Array&, const Array&, const Array&, BitOrder>(&importTorchao),
             WithoutGil());
}

} // namespace

void bindPacking(nb::module_& module) {
  bindArrays(module);
  bindWeights(module);
  bindImporters(module);
}

} // namespace tlc::python
