#pragma once

#include <tarn/variable.hpp>

#include <atomic>
#include <mutex>

#include "autograd/core/recording_notes.hpp"
#include "backends/core/buffer.hpp"

namespace tarn {

/// What a Tensor points to; its address is the tensor's identity on a tape. It is one of three things: values in a
/// buffer, one slice of a tensor that vmap maps over, or a placeholder that has only a shape and a type.
struct TensorData {
  TensorSpec spec;
  Device device;
  std::shared_ptr<Buffer> buffer{};
  Tensor stacked{};        ///< For a slice: all the slices, along the first axis.
  int64_t vmap_level = 0;  ///< For a slice: the serial number of its vmap.

  /// The argument of the softmax or sigmoid activation that gave this tensor, for losses to use in its place.
  mutable Tensor logits{};
  mutable bool logits_of_softmax = false;
  /// What `with_mask` has attached. It is set only on a tensor that nothing else has seen yet.
  mutable Tensor mask{};

  static const TensorData& of(const Tensor& tensor);
  static Tensor make(TensorData data);
  static Tensor allocate(const TensorSpec& spec, Device device);
  static Tensor placeholder(const TensorSpec& spec, Device device = {}) { return make({spec, device}); }
  /// Whether this handle is the only way to reach the tensor's buffer.
  static bool is_unshared(const Tensor& tensor);
  /// The buffer, or an error that says why there is none.
  const Buffer& values() const;
};

struct VariableData {
  VariableOptions options;
  TensorSpec spec;
  Device device;
  std::atomic<int64_t> version = 0;
  Flag is_trainable{true};  ///< Always as in `options`.
  Revision placement{};     ///< Of the type and the device.
  /// Held from reading the value until its successor is stored, where concurrent predictions advance a random stream.
  std::mutex update_mutex{};
  std::mutex mutex{};  ///< Guards the two below: concurrent predictions may be the first to read.
  std::function<Tensor()> initialize{};
  Tensor value{};

  static VariableData& of(const Variable& variable);
  /// These two bypass the interpreters.
  Tensor load();
  void store(const Tensor& next);
};

}  // namespace tarn
