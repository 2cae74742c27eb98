#pragma once

#include "framework/training/samples.hpp"

namespace tarn {

/// An error if the model is not compiled; no loss for an output that has none.
Loss loss_of_output(const Model& model, size_t output);

/// Runs a compiled model on batches, and keeps the running loss and metrics.
class Stepper {
 public:
  explicit Stepper(const Model& model);

  /// Returns false, with the model unchanged, if the loss is not finite.
  bool train(const Samples& batch);
  void test(const Samples& batch);

  /// Over the batches since the last reset, each weighted by its size.
  Logs logs() const;
  void reset();

 private:
  struct Forward {
    Tensors outputs;
    Tensors losses;  ///< The total, and then each output's own if there are several.
  };
  struct Tracked {
    Metric metric;
    size_t output;
    bool is_weighted;
    std::string name;
    std::vector<double> totals{};
  };

  void track(const std::vector<Metric>& metrics, bool is_weighted, const std::vector<std::string>& output_names);
  Forward forward(const Samples& batch, bool training) const;
  void record(const Samples& batch, const Forward& result);

  Model model_;
  std::vector<Loss> losses_;
  std::vector<double> loss_weights_;
  std::vector<std::string> loss_names_;
  std::vector<Tracked> metrics_;
  Variables trainable_;
  Variables statistics_;

  std::vector<double> loss_totals_;
  int64_t sample_count_ = 0;
};

}  // namespace tarn
