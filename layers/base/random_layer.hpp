#pragma once

#include "layers/base/builtin.hpp"

namespace tarn {

/// A layer that draws from its own stream, which its `seed` option starts. The first axis of a draw is the batch.
template <class Options>
class RandomLayer : public Builtin<Options> {
 protected:
  void validate() override { generator_ = this->add_seed_generator(this->options_.seed); }

  Tensor next_key(const CallOptions& call) const { return generator_->next(call.first_sample); }

  Tensor uniform(const Shape& shape, const CallOptions& call, double low = 0, double high = 1) const {
    return random::uniform(shape, {.minval = low, .maxval = high, .dtype = this->dtype(), .seed = next_key(call)});
  }

 private:
  std::optional<random::SeedGenerator> generator_;
};

}  // namespace tarn
