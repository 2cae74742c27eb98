#pragma once

#include <tarn/layers/pooling.hpp>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "layers/base/builtin.hpp"

namespace tarn {

/// Of global and adaptive pooling.
enum class PoolingMode { max, average };

/// A layer over the pooling op that takes the same options. `Base` is Builtin or RandomLayer.
template <class Options, template <class> class Base = Builtin>
class PoolingBase : public Base<Options> {
 protected:
  /// The options are checked by the op itself, on an input whose sizes are all free.
  void validate() override {
    Base<Options>::validate();
    const int rank = this->spatial_rank();
    int& option = this->options_.spatial_rank;
    if (option != 0 && option != rank) fail("spatial_rank is {}, but the class has {} spatial axes", option, rank);
    option = rank;
    const ShapeInference inference;
    this->call(probe_inputs(std::vector<int64_t>(rank + 2, unknown)), {});
  }

  virtual Tensors probe_inputs(const Shape& shape) const { return {TensorData::placeholder({shape})}; }

  /// The input in the layer's type, once its rank is checked.
  Tensor checked(const Tensor& x) const {
    this->expect_spatial(x.shape());
    return x.to(this->dtype());
  }

  Tensor only_input(const Tensors& inputs) const {
    if (inputs.size() != 1) fail("expected one input, got {}", inputs.size());
    return checked(inputs[0]);
  }
};

inline Tensors both_outputs(const Pooled& pooled) { return {pooled.values, pooled.indices}; }

}  // namespace tarn
