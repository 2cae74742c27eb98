// Reading the subscripts of `einsum`.
#pragma once

#include <tarn/tensor.hpp>

#include <string_view>

namespace tarn::subscripts {

/// The name of an axis: a letter's character code, or for an axis under an ellipsis its negative place from the
/// ellipsis's end, so that such axes line up as in broadcasting.
using Label = int;
using Labels = std::vector<Label>;

/// One label for each axis. For operands of 3 axes and 1, "...i,i" is {-2, -1, 'i'} and {'i'}, to {-2, -1}.
struct Equation {
  std::vector<Labels> inputs;
  Labels output;
};

Equation parse(std::string_view text, const Tensors& operands);

/// "the subscript 'i'", for messages.
std::string describe(Label label);

}  // namespace tarn::subscripts
