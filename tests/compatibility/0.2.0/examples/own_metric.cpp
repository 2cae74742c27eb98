// A metric of your own: the F1 score, from counts that add up over batches and ranks.
#include <tarn/tarn.hpp>

using namespace tarn;

struct BinaryF1 final : MetricImpl {
  std::string class_name() const override { return "BinaryF1"; }
  Traits traits() const override { return {.is_higher_better = true, .needs_probabilities = true}; }
  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    const Tensor weights = weights_for(y_pred, sample_weight);
    const Tensor actual = dense_targets(y_true, y_pred);
    const Tensor predicted = ops::greater(y_pred, 0.5);
    return ops::stack({ops::sum(weights * actual * predicted), ops::sum(weights * (actual + predicted))});
  }
  double result(const std::vector<double>& sums) const override { return sums[1] == 0 ? 0 : 2 * sums[0] / sums[1]; }
};

int main() {
  set_random_seed(0);
  register_metric<BinaryF1>();  // Now configs and saved models can name it.
  const Sequential model{Input({3}), Dense({.units = 1, .activation = "sigmoid"})};
  model.compile({.optimizer = Adam({.learning_rate = 0.1}), .loss = "bce", .metrics = {BinaryF1()}});
  const Tensor x = random::normal({256, 3});
  const History history = model.fit(x, ops::greater(ops::sum(x, 1), 0), {.epochs = 10, .verbose = true});
  return history["binary_f1"].back() > 0.9 ? 0 : 1;
}
