#include "framework/training/resident_samples.hpp"

#include <tarn/backend.hpp>
#include <tarn/ops.hpp>

#include <cstdlib>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "framework/data/fixed_dataset.hpp"
#include "framework/training/batches.hpp"

namespace tarn {
namespace {

bool is_switched_off() {
  const char* setting = std::getenv("TARN_RESIDENT_DATA");
  return setting != nullptr && std::string_view(setting) == "0";
}

int64_t bytes_of_arrays(const Tensors& arrays) {
  int64_t bytes = 0;
  for (const Tensor& array : arrays) bytes += array.size() * size_of(array.dtype());
  return bytes;
}

/// Both are on one device.
void write_rows(const Tensor& rows, int64_t first, const Tensor& all) {
  const int64_t offset = first * all.shape().from(1).size() * size_of(all.dtype());
  char* const target = static_cast<char*>(TensorData::of(all).values().data()) + offset;
  const Backend::Transfer transfer{{TensorData::of(rows).values().data(), rows.dtype(), &rows.shape()},
                                   {target, rows.dtype(), &rows.shape()}};
  if (rows.size() > 0) all.device().backend().transfer({&transfer, 1});
}

}  // namespace

ResidentSamples::ResidentSamples(Samples first, const Tensors& arrays) : first_(std::move(first)) {
  for (const Tensor& array : arrays) arrays_.push_back(Variable(array, {"training data", false}));
}

std::optional<ResidentSamples> ResidentSamples::load(const Model& model, const Dataset& data, const Change& change) {
  // The rest is for the weights, the optimizer and the step's arena, none of which may exist yet.
  constexpr int64_t parts_of_free_memory = 4;
  constexpr int64_t chunk_bytes = int64_t{16} << 20;
  const Device device = model.device();
  if (device.backend().uses_host_memory() || !is_fixed(data)) return std::nullopt;
  // An interpreter such as `NumericsCheck` must see the batches, and not all the data at each step.
  if (Interpreter::top() != nullptr || is_switched_off()) return std::nullopt;
  const Samples first = change(samples_for_step(model, true, data.get(0, 1)));
  const int64_t row_bytes = std::max<int64_t>(bytes_of_arrays(first.arrays()), 1);
  if (data.size() > device.backend().free_memory().value_or(0) / parts_of_free_memory / row_bytes) return std::nullopt;

  Tensors arrays;
  for (const Tensor& row : first.arrays()) {
    arrays.push_back(TensorData::allocate({row.shape().with(0, data.size()), row.dtype()}, device));
  }
  Batches chunks(model, true, data, std::max<int64_t>(chunk_bytes / row_bytes, 1), nullptr);
  while (const std::optional<Batches::Batch> chunk = chunks.next()) {
    const Tensors parts = change(chunk->samples).on(device).arrays();
    for (size_t i = 0; i < parts.size(); ++i) write_rows(parts[i], chunk->end - chunk->samples.count(), arrays[i]);
  }
  return ResidentSamples(first, arrays);
}

Samples ResidentSamples::take(const Tensor& rows) const {
  Tensors batch;
  for (const Variable& array : arrays_) batch.push_back(ops::take(array, rows));
  return first_.holding(batch);
}

}  // namespace tarn
