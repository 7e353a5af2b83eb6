// Calls the shipped ops with no Python, on the GPU or the simulator.
#include <tlc/tlc.h>

#include <array>
#include <iostream>

namespace {

/// A tensor on the device. A framework has its own.
class Tensor {
public:
  Tensor(const tlc::Device& device, tlc::Array values)
      : device_(device), values_(std::move(values)), memory_(device.allocate(values_.bytes().size())) {
    device.upload(memory_.get(), values_.bytes());
  }

  DLTensor view() {
    DLTensor tensor = values_.view();
    tensor.data = memory_.get();
    tensor.device = device_.place();
    return tensor;
  }

  const tlc::Array& download() {
    device_.download(values_.bytes(), memory_.get());
    return values_;
  }

private:
  tlc::Device device_;
  tlc::Array values_;
  std::shared_ptr<void> memory_;
};

tlc::Array filled(const tlc::Shape& shape, double value) {
  tlc::Array array(shape, "float16");
  for (std::int64_t index = 0; index < array.size(); ++index)
    array.set(index, value);
  return array;
}

void runAndPrint(const char* label, const tlc::ops::Call& call, const tlc::Device& device) {
  const tlc::TensorType& type = call.outputs().front();
  Tensor result(device, tlc::Array(type.shape, type.dtype));
  call.launch(result.view());
  std::cout << label << ' ' << result.download().at(0) << '\n';
}

} // namespace

int main() try {
  const tlc::Device device = tlc::Device::automatic();
  Tensor a(device, filled({16, 128}, 2)), b(device, filled({128, 64}, 0.25));
  runAndPrint("matmul", tlc::ops::matmul(a.view(), b.view()), device);

  const tlc::ops::MatmulOptions scaled{
      .epilogue = tlc::ops::Function{"lambda value, row, column, s: value * s"}, .extras = {0.5}};
  runAndPrint("epilogue", tlc::ops::matmul(a.view(), b.view(), scaled), device);

  Tensor q(device, filled({1, 2, 24, 64}, 1)), v(device, filled({1, 2, 24, 64}, 3));
  runAndPrint("attention", tlc::ops::attention(q.view(), q.view(), v.view(), {.causal = true}), device);

  // Each weight becomes 7 steps of 0.25.
  Tensor w(device, filled({64, 128}, 1.875));
  Tensor codes(device, tlc::Array({64, 64}, "uint8")), scales(device, tlc::Array({1, 64}, "float16"));
  tlc::ops::quantize(w.view(), "uint4").launch(std::array{codes.view(), scales.view()});
  const tlc::ops::QuantizedTensors weights{"uint4", 128, codes.view(), scales.view()};
  runAndPrint("quantized", tlc::ops::quantizedMatmul(a.view(), weights), device);
} catch (const tlc::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
