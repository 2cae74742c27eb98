// What a device must do beyond its kernels' arithmetic.
#include <future>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("values of every type go to the device and back, in more pieces than its staging buffers hold") {
  const Device device = tested_device();
  Tensors sent;
  for (const int64_t size : {700'000, 3, 2'500'000, 900'001})
    sent.push_back((ops::arange(size, DType::int32) + size).to(device));
  for (const Tensor& tensor : sent)
    CHECK(tensor.to_vector<int32_t>() == (ops::arange(tensor.size()) + tensor.size()).to_vector<int32_t>());
  for (const DType dtype : {DType::uint8, DType::int32, DType::int64, DType::float64}) {
    const Tensor x = integers({3}, {7, 0, 9}).to(dtype).to(device);
    CHECK_EQ(ops::sum(ops::where(ops::greater(x, 1), ops::mod(x, 4), 5)).item<int64_t>(), 9);
  }
}

TEST_CASE("bad data and mixed devices are errors, after which the device still works") {
  const Device device = tested_device();
  const Tensor x = floats({2}, {1, 2}).to(device);
  CHECK_ERROR(ops::take(x, integers({1}, {2}).to(device)), "index 2", "0 to 1");
  CHECK_ERROR(ops::mod(x.to(DType::int64), 0), "by zero");
  CHECK_ERROR(x + x.to("reference"), device.name(), "'reference'", "to()");
  if (device.name() == "cuda-host")
    CHECK_ERROR(ops::zeros({1 << 30}, DType::float32, device), "out of memory", "smaller batch");
  CHECK_CLOSE(x * x, floats({2}, {1, 4}));
}

TEST_CASE("a recording repeats its kernels on new values, and may neither allocate nor wait") {
  const Device device = tested_device();
  Backend& backend = device.backend();
  const Shape one{1};
  void* data = backend.allocate(4);
  const auto twice = [&] {
    backend.binary(Binary::add, {data, DType::float32, &one}, {data, DType::float32, &one},
                   {data, DType::float32, &one});
  };
  twice();
  const std::function<void()> replay = backend.record(twice);
  CHECK_EQ(replay == nullptr, backend.uses_host_memory());
  float value = 3;
  backend.upload(&value, data, 4);
  for (int i = 0; i < 2; ++i) replay ? replay() : twice();
  backend.download(data, &value, 4);
  CHECK_EQ(value, 12);
  if (replay) CHECK_ERROR(backend.record([&] { backend.synchronize(); }), "cudaStreamSynchronize");
  if (replay) {
    CHECK_ERROR(backend.record([&] { backend.allocate(4); }), "allocating", "while a graph is recorded");
    CHECK_ERROR(backend.record([&] { backend.upload(&value, data, 4); }), "uploading", "while a graph is recorded");
  }
  backend.release(data, 4);
}

TEST_CASE("a bad index in a recording is reported to the thread that replayed it, or if that has ended to the next") {
  Backend& backend = tested_device().backend();
  if (backend.uses_host_memory()) return;
  const Shape one{1, 1, 1};
  void* index = backend.allocate(sizeof(int64_t));
  void* x = backend.allocate(sizeof(float));
  void* y = backend.allocate(sizeof(float));
  const auto gather = [&] {
    backend.gather({x, DType::float32, &one}, {index, DType::int64, &one}, {y, DType::float32, &one});
  };
  backend.fill(0, {index, DType::int64, &one});
  gather();
  const std::function<void()> replay = backend.record(gather);
  const auto replay_with = [&](int64_t value) {
    backend.upload(&value, index, sizeof(value));
    replay();
  };
  const auto on_another_thread = [](const auto& work) { std::async(std::launch::async, work).get(); };

  replay_with(7);
  CHECK_NOTHROW(on_another_thread([&] {
    replay_with(0);
    backend.synchronize();
  }));
  CHECK_ERROR(backend.synchronize(), "index 7");
  on_another_thread([&] { replay_with(9); });
  CHECK_ERROR(backend.synchronize(), "index 9");
  CHECK_NOTHROW(backend.synchronize());
  backend.release(index, sizeof(int64_t));
  backend.release(x, sizeof(float));
  backend.release(y, sizeof(float));
}

TEST_CASE("attention shares its weight among tied logits, however large they are") {
  const Device device = tested_device();
  const Tensor zeros = ops::zeros({1, 4, 1, 1}, DType::float32, device);
  const Tensor value = floats({1, 4, 1, 1}, {1, 2, 3, 6}).to(device);
  for (const float logit : {3e3F, 9e8F, -1e9F}) {
    CAPTURE(logit);
    const Tensor bias = ops::full({4, 4}, logit).to(device);
    const auto by_bias = [&](const Tensor& v) { return ops::dot_product_attention(zeros, zeros, v, {.bias = bias}); };
    const auto by_keys = [&](const Tensor& v) { return ops::dot_product_attention(zeros + 1, zeros + logit, v); };
    CHECK_CLOSE(by_bias(value), zeros + 3, 1e-6);
    CHECK_CLOSE(by_keys(value), zeros + 3, 1e-6);
    CHECK_CLOSE(vjp(by_bias, value).second(zeros + 1), zeros + 1, 1e-6);
    CHECK_CLOSE(vjp(by_keys, value).second(zeros + 1), zeros + 1, 1e-6);
  }
}
