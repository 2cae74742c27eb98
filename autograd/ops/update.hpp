#pragma once

#include <tarn/backend.hpp>
#include <tarn/variable.hpp>

namespace tarn {

/// One optimizer step on weights of one type and device. In `state`, each weight is followed by its slots. `rates` is
/// {learning rate, step size}.
void update_variables(const UpdateRule& rule, const Variables& state, Tensors gradients, const Tensor& rates);

}  // namespace tarn
