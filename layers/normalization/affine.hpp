#pragma once

#include <tarn/layers/normalization.hpp>

#include "layers/base/builtin.hpp"

namespace tarn {

/// A normalization layer's epsilon, gamma and beta.
template <class Options>
class AffineNormalization : public PassesMask<Options> {
 protected:
  void describe(Fields& fields, Options& o) const override {
    fields("epsilon", o.epsilon);
    fields("center", o.center);
    fields("scale", o.scale);
    describe_weight(fields, "beta", o.beta_initializer, o.beta_regularizer, o.beta_constraint);
    describe_weight(fields, "gamma", o.gamma_initializer, o.gamma_regularizer, o.gamma_constraint);
  }

  void validate() override {
    this->expect_within("epsilon", this->options_.epsilon, 0, std::numeric_limits<double>::infinity());
  }

  void add_gamma_and_beta(const Shape& shape) {
    const Options& o = this->options_;
    if (o.scale) {
      gamma_ = this->add_weight({"gamma", shape, o.gamma_initializer, true, o.gamma_regularizer, o.gamma_constraint});
    }
    if (o.center) {
      beta_ = this->add_weight({"beta", shape, o.beta_initializer, true, o.beta_regularizer, o.beta_constraint});
    }
  }

  Variable gamma_;
  Variable beta_;
};

}  // namespace tarn
