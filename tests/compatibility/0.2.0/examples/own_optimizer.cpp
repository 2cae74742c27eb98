// An optimizer of your own: Signum, which follows the sign of its momentum.
#include <tarn/tarn.hpp>

using namespace tarn;

struct Signum final : OptimizerImpl {
  double beta = 0.9;

  std::string class_name() const override { return "Signum"; }
  void describe(Fields& fields) override { fields("beta", beta); }
  std::vector<Slot> slots(const Shape& /*weight*/) const override { return {{"momentum"}}; }
  void update(Update& u) const override {
    u.slots[0] = beta * u.slots[0] + (1 - beta) * u.gradient;
    u.weight = u.weight - u.learning_rate * ops::sign(u.slots[0]);
  }
};

int main() {
  set_random_seed(0);
  register_optimizer<Signum>();  // Now configs and saved models can name it.
  const Sequential model{Input({3}), Dense({.units = 1})};
  model.compile({.optimizer = Optimizer(Signum(), {.learning_rate = 0.01, .clipnorm = 1}), .loss = "mse"});
  const Tensor x = random::normal({256, 3});
  const History history = model.fit(x, ops::sum(x, 1, true), {.epochs = 40, .verbose = true});
  return history["loss"].back() < 0.05 ? 0 : 1;
}
