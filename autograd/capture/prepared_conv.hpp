#pragma once

#include <tarn/op.hpp>

namespace tarn::capture {

/// A convolution whose first input and output hold any number of whole samples, and whose other inputs are weights.
struct PreparedConv {};

/// An op whose one output is a sum over the samples of all its inputs, and which can add to an earlier sum.
class Accumulating {
 public:
  virtual ~Accumulating() = default;
  virtual void add_to(std::span<const In> inputs, Out sums) const = 0;
};

}  // namespace tarn::capture
