// Adafactor (Shazeer and Stern, 2018): a matrix's mean squares are the product of those of its rows and its columns.

#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

Tensor root_mean_square(const Tensor& x) { return ops::sqrt(ops::mean(ops::square(x))); }

class AdafactorImpl final : public OptimizerImpl {
 public:
  explicit AdafactorImpl(AdafactorOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "Adafactor"; }

  void describe(Fields& fields) override {
    fields("beta_2_decay", options_.beta_2_decay);
    describe_non_negative(fields, "epsilon_1", options_.epsilon_1);
    describe_non_negative(fields, "epsilon_2", options_.epsilon_2);
    fields("clip_threshold", options_.clip_threshold);
    fields("relative_step", options_.relative_step);
    if (!(options_.beta_2_decay <= 0)) fail("beta_2_decay must not be above 0, got {}", options_.beta_2_decay);
    if (!(options_.clip_threshold > 0)) fail("clip_threshold must be above 0, got {}", options_.clip_threshold);
  }

  /// Keras's files have two unused scalars for a weight that is no matrix.
  std::vector<Slot> slots(const Shape& weight) const override {
    const int rank = weight.rank();
    const Shape rows = rank < 2 ? Shape() : weight.slice(0, rank - 1);
    const Shape columns = rank < 2 ? Shape() : rows.with(-1, weight[-1]);
    return {{.name = "rows", .shape = rows}, {.name = "columns", .shape = columns}, {"velocity"}};
  }

  void update(Update& u) const override {
    const Tensor step = u.iteration + 1;
    const Tensor share = ops::power(step, options_.beta_2_decay);
    const auto averaged = [&](const Tensor& earlier, const Tensor& value) {
      return (1 - share) * earlier + share * value;
    };
    const Tensor squares = ops::square(u.gradient) + options_.epsilon_1;
    Tensor& rows = u.slots[0];
    Tensor& columns = u.slots[1];
    Tensor& mean_square = u.slots[2];
    Tensor direction;
    if (u.weight.rank() < 2) {
      mean_square = averaged(mean_square, squares);
      direction = u.gradient / ops::sqrt(mean_square);
    } else {
      rows = averaged(rows, ops::mean(squares, -1));
      columns = averaged(columns, ops::mean(squares, -2));
      const Tensor row_shares = ops::expand_dims(rows / ops::mean(rows, -1, true), -1);
      mean_square = row_shares * ops::expand_dims(columns, -2);
      // Where a row and a column have no gradient, their product underflows to 0, and their roots' does not.
      direction = u.gradient * ops::rsqrt(row_shares) * ops::rsqrt(ops::expand_dims(columns, -2));
    }
    const Tensor size =
        ops::maximum(root_mean_square(u.weight), options_.epsilon_2) * ops::minimum(u.learning_rate, ops::rsqrt(step));
    u.weight = u.weight - size / ops::maximum(root_mean_square(direction) / options_.clip_threshold, 1) * direction;
  }

 private:
  AdafactorOptions options_;
};

}  // namespace

std::unique_ptr<OptimizerImpl> adafactor_optimizer() { return std::make_unique<AdafactorImpl>(); }

Optimizer Adafactor(const AdafactorOptions& options) { return {AdafactorImpl(options), common_options(options)}; }

}  // namespace tarn
