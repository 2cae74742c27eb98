#pragma once

// Arrays in configs, which are nested lists of numbers, bare or inside one of Keras's __numpy__ or __tensor__ objects.

#include <tarn/config.hpp>

namespace tarn {

/// Fails if the lists are ragged. A number has the shape ().
Shape array_shape(const Config& array);
/// `values`, in row-major order, as nested lists.
Config nested_lists(const std::vector<double>& values, const Shape& shape);
/// Whether `value` is a list that holds numbers, at any depth, and nothing else.
bool is_list_of_numbers(const Config& value);

}  // namespace tarn
