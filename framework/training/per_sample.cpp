#include <tarn/grad.hpp>
#include <tarn/vmap.hpp>

#include <tarn/ops.hpp>

#include "framework/training/losses/targets.hpp"
#include "framework/training/step.hpp"

namespace tarn {

Tensors per_sample_gradients(const Model& model, const Arrays& x, const Arrays& y) {
  const Samples samples = checked_samples(model, x, y, {}).on(model.device());
  const std::vector<double>& loss_weights = model.compile_options()->loss_weights;
  const auto as_batch = [](Tensors rows) {
    for (Tensor& row : rows) row = ops::expand_dims(row, 0);
    return rows;
  };
  const auto sample_loss = [&](const Tensors& weights, const Tensors& inputs, const Tensors& targets) {
    const Tensors outputs = model.stateless_call(weights, as_batch(inputs));
    Tensor total;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Loss loss = loss_of_output(model, i);
      if (!loss) continue;
      const Tensor labels = labels_as(loss.rule().labels, as_batch(targets)[i], outputs[i]);
      const Tensor term = ops::sum(loss(labels, outputs[i])) * (loss_weights.empty() ? 1 : loss_weights[i]);
      total = total.defined() ? total + term : term;
    }
    return total;
  };
  const Variables trainable = model.trainable_weights();
  return vmap(grad(sample_loss), {.in_axes = {unmapped, 0, 0}})(Tensors(trainable.begin(), trainable.end()), samples.x,
                                                                samples.y);
}

}  // namespace tarn
