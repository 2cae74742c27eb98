#include "layers/config/arrays.hpp"

#include <algorithm>

#include "layers/config/names.hpp"

namespace tarn {

Shape array_shape(const Config& array) {
  if (array["config"].contains("value")) return array_shape(array["config"]["value"]);
  if (!array.is_list()) return {};
  const Config::Items& rows = array.items();
  const Shape row_shape = rows.empty() ? Shape() : array_shape(rows[0]);
  for (size_t i = 1; i < rows.size(); ++i) {
    if (array_shape(rows[i]) != row_shape) fail("the rows of the array {} differ in length", shown(array));
  }
  return join({std::ssize(rows)}, row_shape);
}

Config nested_lists(const std::vector<double>& values, const Shape& shape) {
  Config::Items level(values.begin(), values.end());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    Config::Items rows;
    for (auto first = level.begin(); first != level.end(); first += shape[axis]) {
      rows.push_back(Config::list(Config::Items(first, first + shape[axis])));
    }
    level = std::move(rows);
  }
  return level.at(0);
}

bool is_list_of_numbers(const Config& value) {
  const auto holds_numbers = [](const Config& item) { return item.is_number() || is_list_of_numbers(item); };
  return value.is_list() && !value.items().empty() &&
         std::all_of(value.items().begin(), value.items().end(), holds_numbers);
}

}  // namespace tarn
