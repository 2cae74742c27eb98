#include "layers/keras_ops/operands.hpp"

#include <algorithm>

#include "backends/support/fail.hpp"
#include "layers/config/arrays.hpp"
#include "layers/keras_ops/operation.hpp"

namespace tarn {

size_t Operands::positional_count() const {
  return arguments_["args"].is_list() ? arguments_["args"].items().size() : 0;
}

const Config& Operands::value(size_t position, std::string_view keyword) const {
  if (position >= positional_count() && !arguments_.contains(keyword)) fail("the argument '{}' is missing", keyword);
  return optional_value(position, keyword);
}

const Config& Operands::optional_value(size_t position, std::string_view keyword) const {
  if (position < positional_count()) {
    positions_read_ = std::max(positions_read_, position + 1);
    return arguments_["args"].items()[position];
  }
  keywords_read_.emplace_back(keyword);
  return arguments_[keyword];
}

Tensor Operands::resolve(const Config& argument) const {
  if (is_input_reference(argument)) return inputs_.at(argument["input"].as_integer());
  Numbers numbers;
  from_config(argument, numbers);
  return Tensor(array_shape(argument), numbers.values, Device::host()).to(dtype_).to(inputs_[0].device());
}

Operand Operands::operand(size_t position, std::string_view keyword) const {
  const Config& argument = value(position, keyword);
  if (argument.is_integer()) return argument.as_integer();
  if (argument.is_number()) return argument.as_number();
  return resolve(argument);
}

Tensors Operands::list() const {
  Tensors tensors;
  for (const Config& item : value(0, "xs").items()) tensors.push_back(resolve(item));
  return tensors;
}

Tensors Operands::all() const {
  Tensors tensors;
  for (size_t i = 0; i < positional_count(); ++i) tensors.push_back(tensor(i, "operands"));
  return tensors;
}

void Operands::require_all_read() const {
  if (positional_count() > positions_read_) {
    fail("the operator takes {} arguments, got {}", positions_read_, positional_count());
  }
  for (const auto& member : arguments_.members()) {
    const std::string& key = member.first;
    const bool is_read = std::ranges::find(keywords_read_, key) != keywords_read_.end();
    if (!is_read && key != "args" && key != "training") fail("the call keyword '{}' is not supported", key);
  }
}

}  // namespace tarn
