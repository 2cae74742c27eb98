#pragma once

#include <tarn/backend.hpp>
#include <tarn/variable.hpp>

namespace tarn {

/// One optimizer step on `state`: a weight and its slots. `rates` is {learning rate, step size}.
void update_variables(const UpdateRule& rule, const Variables& state, const Tensor& gradient, const Tensor& rates);

}  // namespace tarn
