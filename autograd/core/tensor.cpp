#include <tarn/backend.hpp>
#include <tarn/ops/elementwise.hpp>
#include <tarn/tensor.hpp>

#include <algorithm>
#include <ostream>

#include "autograd/core/tensor_data.hpp"
#include "backends/core/scalar_math.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn {
namespace {

/// Prints the block of the axes from `axis` on, whose first element is values[start].
void print_block(std::ostream& stream, const std::vector<double>& values, const Shape& shape, int axis, int64_t start) {
  if (axis == shape.rank()) {
    stream << values[start];
    return;
  }
  constexpr int64_t shown_at_each_end = 4;
  const int64_t stride = shape.from(axis + 1).size();
  const std::string separator = axis + 1 == shape.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
  stream << '[';
  for (int64_t i = 0; i < shape[axis]; ++i) {
    stream << (i > 0 ? separator : "");
    if (i == shown_at_each_end && shape[axis] > 2 * shown_at_each_end + 2) {
      stream << "..." << separator;
      i = shape[axis] - shown_at_each_end;
    }
    print_block(stream, values, shape, axis + 1, start + i * stride);
  }
  stream << ']';
}

}  // namespace

const TensorData& TensorData::of(const Tensor& tensor) {
  if (!tensor.defined()) fail("a Tensor is used that was never given a value");
  return *tensor.data_;
}

Tensor TensorData::make(TensorData data) {
  Tensor tensor;
  tensor.data_ = std::make_shared<TensorData>(std::move(data));
  return tensor;
}

Tensor TensorData::allocate(const TensorSpec& spec, Device device) {
  return make({spec, device, std::make_shared<Buffer>(device, spec)});
}

bool TensorData::is_unshared(const Tensor& tensor) {
  return tensor.data_.use_count() == 1 && tensor.data_->buffer.use_count() == 1;
}

const Buffer& TensorData::values() const {
  if (buffer) return *buffer;
  if (stacked.defined()) {
    fail(
        "a value that vmap maps over is read directly, or is used after its vmap has ended; "
        "return it from the mapped function instead");
  }
  refuse_capture(fmt::format(
      "a tensor of shape {} has no values while shapes are inferred or a step is recorded; use ops instead of reading "
      "it",
      spec.shape));
}

Tensor Tensor::generate(const TensorSpec& spec, const std::function<void(void*)>& fill, Device device) {
  if (!device.backend().uses_host_memory()) return generate(spec, fill, Device::host()).to(device);
  Tensor tensor = TensorData::allocate(spec, device);
  fill(tensor.data_->buffer->data());
  return tensor;
}

Tensor Tensor::scalar(double value, DType dtype, Device device) {
  const auto fill = [&](void* data) {
    with_element_type(dtype, [&]<class T>(T) { *static_cast<T*>(data) = convert_element<T>(value); });
  };
  return generate({{}, dtype}, fill, device);
}

const TensorSpec& Tensor::spec() const { return TensorData::of(*this).spec; }
Device Tensor::device() const { return TensorData::of(*this).device; }
Tensor Tensor::to(DType dtype) const { return ops::cast(*this, dtype); }

void Tensor::read(DType dtype, void* destination) const {
  const Buffer& buffer = TensorData::of(*this).values();
  if (buffer.bytes() == 0) return;
  Backend& backend = buffer.device().backend();
  if (dtype == this->dtype()) {
    backend.download(buffer.data(), destination, buffer.bytes());
    return;
  }
  // The host converts, so values on another device are staged there first.
  std::vector<char> staged(backend.uses_host_memory() ? 0 : buffer.bytes());
  if (!staged.empty()) backend.download(buffer.data(), staged.data(), buffer.bytes());
  const void* source = staged.empty() ? buffer.data() : staged.data();
  Device::host().backend().cast({source, this->dtype(), &shape()}, {destination, dtype, &shape()});
}

void Tensor::check_count(const Shape& shape, size_t count) {
  if (shape.size() == static_cast<int64_t>(count)) return;
  fail("a tensor of shape {} has {} elements, not {}", shape, shape.size(), count);
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  if (!tensor.defined()) return stream << "Tensor()";
  stream << "Tensor(" << tensor.shape() << ", " << to_string(tensor.dtype()) << ')';
  if (!TensorData::of(tensor).buffer) return stream;
  stream << (tensor.rank() > 1 ? '\n' : ' ');
  print_block(stream, tensor.to_vector<double>(), tensor.shape(), 0, 0);
  return stream;
}

}  // namespace tarn
