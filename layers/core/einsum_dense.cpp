#include <tarn/layers/einsum_dense.hpp>

#include <algorithm>

#include "layers/base/builtin.hpp"

namespace tarn {
namespace {

/// The letters of "input,kernel->output". An ellipsis stands first in both the input and the output, last in both, or
/// in neither.
struct DenseEquation {
  std::string input, kernel, output;
  bool elides_first = false;
  bool elides_last = false;

  explicit DenseEquation(const std::string& equation) {
    constexpr std::string_view dots = "...";
    const size_t comma = equation.find(',');
    const size_t arrow = equation.find("->");
    const auto refuse = [&] {
      fail("equation is '{}'; expected a form such as 'ab,bc->ac', '...b,bc->...c' or 'ab...,bc->ac...'", equation);
    };
    if (arrow == std::string::npos || comma > arrow) refuse();
    input = equation.substr(0, comma);
    kernel = equation.substr(comma + 1, arrow - comma - 1);
    output = equation.substr(arrow + 2);
    elides_first = input.starts_with(dots) && output.starts_with(dots);
    elides_last = !elides_first && input.ends_with(dots) && output.ends_with(dots);
    for (std::string* letters : {&input, &output}) {
      if (elides_first || elides_last) letters->erase(letters->find(dots), dots.size());
    }
    const auto is_letter = [](char letter) {
      return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
    };
    for (const std::string* letters : {&input, &kernel, &output}) {
      if (letters->empty() || !std::ranges::all_of(*letters, is_letter)) refuse();
    }
  }
};

class EinsumDenseImpl final : public Builtin<EinsumDenseOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("equation", o.equation);
    const Config& given = fields.config()["output_shape"];
    if (fields.is_reading() && given.is_number()) {
      o.output_shape = {given.as_integer()};
      fields.ignore({"output_shape"});
    } else {
      fields.required("output_shape", o.output_shape);
    }
    fields("activation", o.activation);
    fields("bias_axes", o.bias_axes);
    describe_weight(fields, "kernel", o.kernel_initializer, o.kernel_regularizer, o.kernel_constraint);
    describe_weight(fields, "bias", o.bias_initializer, o.bias_regularizer, o.bias_constraint);
    fields.ignore({"lora_alpha"});
    for (const char* key : {"lora_rank", "quantization_config", "gptq_unpacked_column_size"})
      fields.unsupported(key, nullptr);
  }

  void validate() override { equation_.emplace(options_.equation); }

  /// The size of each of the output's letters.
  Shape output_sizes(const DenseEquation& equation, const Shape& named_input) const {
    // Unless the ellipsis hides it, the first letter is the batch.
    Shape sizes = equation.elides_first ? options_.output_shape : join({unknown}, options_.output_shape);
    if (sizes.rank() != std::ssize(equation.output)) {
      fail("output_shape is {}, which does not fit the output of '{}'", options_.output_shape, options_.equation);
    }
    for (int axis = 0; axis < sizes.rank(); ++axis) {
      const size_t place = equation.input.find(equation.output[axis]);
      if (place == std::string::npos || sizes_agree(sizes[axis], named_input[static_cast<int64_t>(place)])) continue;
      fail("output_shape gives '{}' the size {}, but the input gives it {}", equation.output[axis], sizes[axis],
           named_input[static_cast<int64_t>(place)]);
    }
    return sizes;
  }

  void build(const Specs& inputs) override {
    const Options& o = options_;
    const DenseEquation& equation = equation_.value();
    const Shape& input = inputs[0].shape;
    const int elided = input.rank() - static_cast<int>(equation.input.size());
    if (elided < 0 || (elided > 0 && !equation.elides_first && !equation.elides_last)) {
      fail("the input has shape {}, which does not fit '{}'", input, o.equation);
    }
    const Shape named_input = equation.elides_first ? input.from(elided) : input;
    const Shape output = output_sizes(equation, named_input);
    const auto size_of_letter = [&](char letter) {
      const auto in_input = static_cast<int64_t>(equation.input.find(letter));
      const auto in_output = static_cast<int64_t>(equation.output.find(letter));
      const int64_t size =
          std::max(in_input < 0 ? unknown : named_input[in_input], in_output < 0 ? unknown : output[in_output]);
      if (size < 1) fail("a weight has the axis '{}', whose size neither the input nor output_shape gives", letter);
      return size;
    };

    Shape kernel;
    Shape fans{1, 1};
    for (const char letter : equation.kernel) {
      kernel.push_back(size_of_letter(letter));
      int64_t& fan = fans[equation.output.find(letter) == std::string::npos ? 0 : 1];
      fan = checked_multiply(fan, kernel[-1]);
    }
    kernel_ =
        add_weight({"kernel", kernel, o.kernel_initializer, true, o.kernel_regularizer, o.kernel_constraint, {}, fans});
    if (!o.bias_axes) return;
    if (o.bias_axes->empty() || o.bias_axes->find_first_not_of(equation.output) != std::string::npos) {
      fail("bias_axes is '{}'; expected letters of the output, '{}'", *o.bias_axes, equation.output);
    }
    Shape bias;
    for (const char letter : equation.output.substr(equation.output.find_first_of(*o.bias_axes))) {
      bias.push_back(o.bias_axes->find(letter) == std::string::npos ? 1 : size_of_letter(letter));
    }
    for (int axis = 0; equation.elides_last && axis < elided; ++axis) bias.push_back(1);
    bias_ = add_weight({"bias", bias, o.bias_initializer, true, o.bias_regularizer, o.bias_constraint});
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    const Tensor product = ops::einsum(options_.equation, {x.to(dtype()), kernel_});
    return options_.activation(bias_.defined() ? product + bias_ : product);
  }

  std::optional<DenseEquation> equation_;
  Variable kernel_;
  Variable bias_;
};

}  // namespace

void add_einsum_dense_layer(LayerTable& table) { add_builtin<EinsumDenseImpl>(table, "EinsumDense"); }

}  // namespace tarn
