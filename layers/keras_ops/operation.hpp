#pragma once

// Keras 3's operator nodes, such as the one that `x + 1` makes, as layers without weights.
//
// A call's arguments hold "args", the list of its positional arguments, and its keywords. Wherever one of them is a
// tensor, it is written as {"input": i}, the number of one of the call's inputs.

#include <tarn/layer.hpp>

namespace tarn {

inline Config input_reference(size_t index) { return Config::object({{"input", index}}); }
inline bool is_input_reference(const Config& value) {
  return value["input"].is_integer() && value.members().size() == 1;
}

/// Whether an entry of a graph's config is an operator. Its module tells, since the class Add is also a layer.
bool describes_operation(const Config& description);
bool is_known_operation(const std::string& class_name);
/// Whether "dtype" in the config of a known operator is an option of its own, as it is for Cast.
bool has_dtype_option(const std::string& class_name);
bool is_operation(const Layer& layer);
/// A call's positional arguments, with each list of numbers as the array that Keras needs in its place.
Config with_saved_arrays(const Layer& operation, const Config& arguments);
/// `options` are the operator's own, such as "axis", and perhaps its name.
Layer make_operation(const std::string& class_name, const Config& options = Config::object());

}  // namespace tarn
