// Places the boxes of a directed acyclic graph in rows, and routes its edges between them.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace tarn::plot {

/// In pixels. y grows downward.
struct Point {
  double x = 0;
  double y = 0;
};

struct Size {
  double width = 0;
  double height = 0;
};

/// From the bottom of one box to the top of a later one.
struct Edge {
  size_t from = 0;
  size_t to = 0;
  /// Which of its box's outputs it carries. Edges of one output share their way down.
  size_t output = 0;
  /// Where it meets each box, from the box's middle. Without `to_offset`, it leans toward where it comes from.
  double from_offset = 0;
  std::optional<double> to_offset{};
};

struct Layout {
  Size size{};
  std::vector<Point> corners{};  ///< The top left one of each box.
  /// For each edge, points from top to bottom. The rectangle between one and the next overlaps no box.
  std::vector<std::vector<Point>> routes{};
};

/// How many times edges pass a row without ending there, which is what a layout's time and width grow with.
size_t count_lanes(size_t box_count, const std::vector<Edge>& edges);

/// The edges must be sorted by `to`, and have `from < to`.
Layout layered_layout(const std::vector<Size>& boxes, const std::vector<Edge>& edges);

}  // namespace tarn::plot
