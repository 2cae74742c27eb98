// Pieces of a page that needs no other file.
#pragma once

#include <tarn/training.hpp>

namespace tarn::html {

/// A whole document. `title` is text, and `body` is HTML.
std::string page(const std::string& title, const std::string& body);

/// `title` is text, and `content` is HTML.
std::string section(const std::string& title, const std::string& content);
/// Sections side by side.
std::string row(const std::string& sections);

using Table = std::vector<std::vector<std::string>>;

/// The first row is the head. The columns from `first_number` up to `end_of_numbers` are set right.
std::string table(const Table& rows, size_t first_number, size_t end_of_numbers = SIZE_MAX);

/// Values by the number of their epoch.
using Series = std::map<int64_t, double>;

/// A learning curve. Either series may be empty, and values that are not finite are left out.
std::string curve(const std::string& name, const Series& training, const Series& validation);

struct Point {
  double target;
  double prediction;
  std::string source;
};

/// Predictions against their targets, with the diagonal on which they would be right.
std::string scatter(const std::string& name, const std::vector<Point>& points);

/// Values from 0 to 255, as (height, width, channels).
std::string image(const Tensor& pixels, const std::string& description);

}  // namespace tarn::html
