#pragma once

// A model inside an application, or as plain C. All of it is part of tarn::framework; docs/deploy.md is the guide.

#include <tarn/model.hpp>

#include <span>

namespace tarn {

/// From the bytes of any one file that `load_model` opens. They are not needed afterwards.
Model load_model_from_memory(const void* data, size_t size, const LoadOptions& options = {});

struct PredictorOptions {
  int64_t batch_size = 1;             ///< The samples in each call.
  int threads = 1;                    ///< With the caller's. They belong to this predictor alone.
  std::vector<Shape> input_shapes{};  ///< That of one sample for each input, for a model with free sizes.
};

/// 8-bit pixels in someone else's memory, as a camera's frame or a cv::Mat has them.
struct ImageView {
  const uint8_t* pixels = nullptr;
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 3;   ///< 1, 3, or 4 with alpha last. The model gets those that it has.
  int64_t row_pitch = 0;  ///< The bytes from one row to the next; 0 if there is no gap between them.
  bool is_bgr = false;    ///< Whether blue comes first, as in OpenCV. The model gets red first.
};

/// Predicts from the caller's memory into the caller's memory, with the weights that the model had when this was made.
/// After a thread's first call, its calls allocate nothing. One thread may call it at a time, so give each its own.
///
///     Predictor predictor(load_model("model.safetensors"), {.threads = 2});
///     std::vector<float> scores(predictor.output_size());
///     predictor.predict({.pixels = frame, .height = 96, .width = 96, .is_bgr = true}, scores);
class Predictor {
 public:
  /// The model must be on the host, and its step must not depend on the values of its inputs.
  explicit Predictor(const Model& model, const PredictorOptions& options = {});
  Predictor(Predictor&& other) noexcept;
  Predictor& operator=(Predictor&& other) noexcept;
  ~Predictor();

  /// With the batch axis.
  const std::vector<Shape>& input_shapes() const;
  const std::vector<Shape>& output_shapes() const;
  /// The floats that a buffer must have.
  size_t input_size(size_t input = 0) const;
  size_t output_size(size_t output = 0) const;

  void predict(std::span<const float> input, std::span<float> output);
  /// For several inputs or outputs.
  void predict(std::span<const std::span<const float>> inputs, std::span<const std::span<float>> outputs);
  /// For a batch of one image, which has the height and width of the model's input.
  void predict(const ImageView& image, std::span<float> output);

  /// Stateful layers go back to the states that they had when this was made. Those are the predictor's own.
  void reset_states();

 private:
  struct State;

  State& state() const;

  std::unique_ptr<State> state_;
};

/// Of an exported model, with 4 bytes for each float.
struct CExportSizes {
  int64_t weight_bytes = 0;
  int64_t workspace_bytes = 0;
};

/// Writes NAME.c and NAME.h: strict C99 that predicts one sample, and needs only libm. All sizes must be known.
CExportSizes export_c(const Model& model, const std::string& path);

}  // namespace tarn
