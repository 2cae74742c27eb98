#pragma once

#include <tarn/variable.hpp>

namespace tarn {

/// The settings of a GradientTape.
struct TapeOptions {
  /// If false, the first `gradient` ends the recording and frees each value as soon as it has been used.
  bool persistent = true;
  /// If false, only what is passed to `watch` is watched.
  bool watch_accessed_variables = true;
};

/// Records, while it lives, this thread's ops that depend on a watched tensor or a trainable variable.
/// A gradient computed inside another tape's life is recorded there, which gives higher derivatives.
///
///     GradientTape tape;
///     const Tensor loss = ops::mean(ops::square(model(x) - y));
///     const Tensors gradients = tape.gradient(loss, model.trainable_weights());
class GradientTape {
 public:
  explicit GradientTape(const TapeOptions& options = {});
  GradientTape(const GradientTape&) = delete;
  GradientTape& operator=(const GradientTape&) = delete;
  ~GradientTape();

  /// Records the ops that depend on it from here on. Only floats have gradients.
  void watch(const Tensor& tensor);
  void watch(const Variable& variable);

  /// Ends the recording. Gradients can still be asked for.
  void stop();

  /// The gradient of sum(target * upstream); `upstream` defaults to ones. It is zero for a source that the target
  /// does not depend on, and an error for one that was not watched.
  Tensor gradient(const Tensor& target, const Tensor& source, const Tensor& upstream = {});
  Tensor gradient(const Tensor& target, const Variable& source, const Tensor& upstream = {});
  Tensors gradient(const Tensor& target, const Tensors& sources, const Tensor& upstream = {});
  Tensors gradient(const Tensor& target, const Variables& sources, const Tensor& upstream = {});
  /// For several targets, with no upstream or one for each.
  Tensors gradients(const Tensors& targets, const Tensors& sources, const Tensors& upstream = {});

 private:
  class Recorder;
  std::unique_ptr<Recorder> recorder_;
};

/// While it lives, the tapes that already exist on this thread record nothing.
class NoGradient {
 public:
  NoGradient();
  NoGradient(const NoGradient&) = delete;
  NoGradient& operator=(const NoGradient&) = delete;
  ~NoGradient();

 private:
  int64_t previous_;
};

}  // namespace tarn
