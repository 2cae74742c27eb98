// Sugiyama's method. For a residual block, with edges a-b, b-c, c-d and a-d:
//
//   row 0   [a]        1. Each box goes one row below its lowest source.
//            |  \      2. An edge gets a lane (:) in each row that it passes, which takes room as a box does.
//   row 1   [b]  :     3. Each row is sorted by where its neighbours are, to reduce crossings.
//   row 2   [c]  :     4. Runs that should be straight become columns, here a-b-c-d and the two lanes.
//            |  /      5. Columns move toward their neighbours as far as the rows let them.
//   row 3   [d]
//
// Edges go straight down within a row, and sideways only in the gaps between rows, so none can meet a box.

#include "framework/reporting/layered_layout.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>

namespace tarn::plot {
namespace {

constexpr double gap_between_boxes = 24;
constexpr double gap_beside_lane = 14;
constexpr double least_row_gap = 26;
constexpr double most_row_gap = 120;
/// A row gap grows by this for each pixel that an edge moves sideways in it, so that curves stay apart.
constexpr double row_gap_per_shift = 0.12;
/// Model graphs settle within a few of each.
constexpr int ordering_sweeps = 8;
constexpr int relaxation_sweeps = 40;

using Indices = std::vector<size_t>;
/// A box, and one of its outputs.
using Outlet = std::pair<size_t, size_t>;

Indices rows_of_boxes(size_t box_count, const std::vector<Edge>& edges) {
  Indices rows(box_count);
  for (const Edge& edge : edges) rows[edge.to] = std::max(rows[edge.to], rows[edge.from] + 1);
  return rows;
}

/// A box or a lane.
struct Vertex {
  size_t row = 0;
  Size size{};
  bool is_lane = false;
  Indices above{};
  Indices below{};
  size_t position = 0;  ///< In its row, from the left.
  size_t column = 0;
};

/// Vertices in successive rows that have one x.
struct Column {
  double x = 0;
  /// The columns beside it in some row, and the least distance to each.
  std::vector<std::pair<size_t, double>> left{};
  std::vector<std::pair<size_t, double>> right{};
  /// The other columns that it has edges with, once for each.
  Indices linked{};
};

class LayoutBuilder {
 public:
  LayoutBuilder(const std::vector<Size>& boxes, const std::vector<Edge>& edges)
      : box_count_(boxes.size()), edges_(edges) {
    const Indices rows = rows_of_boxes(boxes.size(), edges);
    for (size_t i = 0; i < boxes.size(); ++i) vertices_.push_back({.row = rows[i], .size = boxes[i]});
    for (const Edge& edge : edges) add_lanes(edge);
    rows_.resize(*std::ranges::max_element(rows) + 1);
    for (size_t i = 0; i < vertices_.size(); ++i) rows_[vertices_[i].row].push_back(i);
  }

  Layout build() {
    order_rows();
    form_columns();
    place_columns();
    Layout layout{.size = {shift_to_zero(), place_rows()}};
    for (size_t i = 0; i < box_count_; ++i) {
      layout.corners.push_back({x_of(i) - vertices_[i].size.width / 2, top_of(i)});
    }
    for (const Edge& edge : edges_) layout.routes.push_back(route(edge));
    return layout;
  }

 private:
  void link(size_t upper, size_t lower) {
    if (std::ranges::count(vertices_[lower].above, upper) > 0) return;
    vertices_[upper].below.push_back(lower);
    vertices_[lower].above.push_back(upper);
  }

  /// The number of rows between the edge's ends.
  size_t rows_passed(const Edge& edge) const { return vertices_[edge.to].row - vertices_[edge.from].row - 1; }

  void add_lanes(const Edge& edge) {
    Indices& lanes = lanes_[{edge.from, edge.output}];
    const size_t needed = rows_passed(edge);
    while (lanes.size() < needed) {
      const size_t previous = lanes.empty() ? edge.from : lanes.back();
      lanes.push_back(vertices_.size());
      vertices_.push_back({.row = vertices_[previous].row + 1, .is_lane = true});
      link(previous, lanes.back());
    }
    link(needed == 0 ? edge.from : lanes[needed - 1], edge.to);
  }

  void number_row(const Indices& row) {
    for (size_t i = 0; i < row.size(); ++i) vertices_[row[i]].position = i;
  }

  /// By the mean position of each vertex's `neighbours`. One that has none keeps its position.
  void sort_row(Indices& row, Indices Vertex::*neighbours) {
    std::vector<std::pair<double, size_t>> keyed;
    Indices positions;
    for (const size_t vertex : row) {
      const Indices& others = vertices_[vertex].*neighbours;
      if (others.empty()) continue;
      size_t total = 0;
      for (const size_t other : others) total += vertices_[other].position;
      keyed.emplace_back(static_cast<double>(total) / static_cast<double>(others.size()), vertex);
      positions.push_back(vertices_[vertex].position);
    }
    std::ranges::stable_sort(keyed, {}, &std::pair<double, size_t>::first);
    for (size_t i = 0; i < keyed.size(); ++i) row[positions[i]] = keyed[i].second;
    number_row(row);
  }

  /// Going from left to right, a link crosses each earlier one that ends further right.
  size_t count_crossings() const {
    size_t crossings = 0;
    for (const Indices& row : rows_) {
      Indices ends;  // Sorted.
      for (const size_t vertex : row) {
        for (const size_t lower : vertices_[vertex].below) {
          crossings += ends.end() - std::ranges::upper_bound(ends, vertices_[lower].position);
        }
        for (const size_t lower : vertices_[vertex].below) {
          ends.insert(std::ranges::upper_bound(ends, vertices_[lower].position), vertices_[lower].position);
        }
      }
    }
    return crossings;
  }

  void order_rows() {
    for (const Indices& row : rows_) number_row(row);
    std::vector<Indices> best;
    size_t fewest = SIZE_MAX;
    for (int sweep = 0; sweep < ordering_sweeps && fewest > 0; ++sweep) {
      if (sweep % 2 == 0) {
        for (Indices& row : rows_) sort_row(row, &Vertex::above);
      } else {
        for (size_t row = rows_.size(); row-- > 0;) sort_row(rows_[row], &Vertex::below);
      }
      const size_t crossings = count_crossings();
      if (crossings >= fewest) continue;
      fewest = crossings;
      best = rows_;
    }
    rows_ = best;
    for (const Indices& row : rows_) number_row(row);
  }

  /// The middle one of the boxes among `vertices`. Nothing for an even number, between which a box looks best.
  std::optional<size_t> middle_box(Indices vertices) const {
    std::erase_if(vertices, [&](size_t vertex) { return vertices_[vertex].is_lane; });
    if (vertices.size() % 2 == 0) return std::nullopt;
    std::ranges::sort(vertices, {}, [&](size_t vertex) { return vertices_[vertex].position; });
    return vertices[vertices.size() / 2];
  }

  /// The links into a row that should be vertical, as (upper, lower), the most important first.
  std::vector<std::pair<size_t, size_t>> straight_links(const Indices& row) const {
    std::vector<std::pair<size_t, size_t>> of_lanes;
    std::vector<std::pair<size_t, size_t>> of_boxes;
    for (const size_t lower : row) {
      const Vertex& vertex = vertices_[lower];
      if (vertex.is_lane) {
        const Vertex& upper = vertices_[vertex.above[0]];
        if (upper.is_lane) {
          of_lanes.emplace_back(vertex.above[0], lower);
        } else if (upper.below.size() == 1) {
          of_boxes.emplace_back(vertex.above[0], lower);
        }
      } else if (const std::optional<size_t> upper = middle_box(vertex.above)) {
        if (middle_box(vertices_[*upper].below) == lower) of_boxes.emplace_back(*upper, lower);
      }
    }
    of_lanes.insert(of_lanes.end(), of_boxes.begin(), of_boxes.end());
    return of_lanes;
  }

  /// Columns never cross, so all rows agree on which of two is further left.
  void form_columns() {
    for (size_t row = 0; row < rows_.size(); ++row) {
      std::map<size_t, size_t> joined;  // From a position in this row to one in the row above.
      for (const auto& [upper, lower] : straight_links(rows_[row])) {
        const size_t upper_position = vertices_[upper].position;
        const auto next = joined.lower_bound(vertices_[lower].position);
        const bool crosses_right = next != joined.end() && next->second <= upper_position;
        const bool crosses_left = next != joined.begin() && std::prev(next)->second >= upper_position;
        if (!crosses_right && !crosses_left) joined.emplace(vertices_[lower].position, upper_position);
      }
      for (const size_t index : rows_[row]) {
        Vertex& vertex = vertices_[index];
        if (joined.contains(vertex.position)) {
          vertex.column = vertices_[rows_[row - 1][joined[vertex.position]]].column;
        } else {
          vertex.column = columns_.size();
          columns_.emplace_back();
        }
        relate_columns(vertex);
      }
    }
  }

  /// Notes what the vertex has above it and to its left.
  void relate_columns(const Vertex& vertex) {
    for (const size_t upper : vertex.above) {
      const size_t other = vertices_[upper].column;
      if (other == vertex.column) continue;
      columns_[vertex.column].linked.push_back(other);
      columns_[other].linked.push_back(vertex.column);
    }
    if (vertex.position == 0) return;
    const Vertex& left = vertices_[rows_[vertex.row][vertex.position - 1]];
    const double gap = left.is_lane || vertex.is_lane ? gap_beside_lane : gap_between_boxes;
    const double distance = (left.size.width + vertex.size.width) / 2 + gap;
    columns_[vertex.column].left.emplace_back(left.column, distance);
    columns_[left.column].right.emplace_back(vertex.column, distance);
  }

  /// Each column after all that are to its left.
  Indices columns_from_left() const {
    Indices waiting_for;
    Indices order;
    for (size_t i = 0; i < columns_.size(); ++i) {
      waiting_for.push_back(columns_[i].left.size());
      if (columns_[i].left.empty()) order.push_back(i);
    }
    for (size_t i = 0; i < order.size(); ++i) {
      for (const auto& neighbour : columns_[order[i]].right) {
        --waiting_for[neighbour.first];
        if (waiting_for[neighbour.first] == 0) order.push_back(neighbour.first);
      }
    }
    return order;
  }

  /// Each sweep finds where the columns would like to be: at the mean of those they are linked to. It then pushes them
  /// apart once to the right and once to the left. Both results keep the least distances, and so does their mean.
  void place_columns() {
    const Indices order = columns_from_left();
    for (int sweep = 0; sweep < relaxation_sweeps; ++sweep) {
      std::vector<double> rightward;
      for (const Column& column : columns_) {
        double total = column.x;
        for (const size_t other : column.linked) total += columns_[other].x;
        rightward.push_back(total / static_cast<double>(column.linked.size() + 1));
      }
      std::vector<double> leftward = rightward;
      for (const size_t i : order) {
        for (const auto& [other, distance] : columns_[i].left) {
          rightward[i] = std::max(rightward[i], rightward[other] + distance);
        }
      }
      for (auto i = order.rbegin(); i != order.rend(); ++i) {
        for (const auto& [other, distance] : columns_[*i].right) {
          leftward[*i] = std::min(leftward[*i], leftward[other] - distance);
        }
      }
      for (size_t i = 0; i < columns_.size(); ++i) columns_[i].x = (rightward[i] + leftward[i]) / 2;
    }
  }

  /// Gives the width.
  double shift_to_zero() {
    double left = INFINITY;
    double right = -INFINITY;
    for (size_t i = 0; i < vertices_.size(); ++i) {
      left = std::min(left, x_of(i) - vertices_[i].size.width / 2);
      right = std::max(right, x_of(i) + vertices_[i].size.width / 2);
    }
    for (Column& column : columns_) column.x -= left;
    return right - left;
  }

  /// Gives the height.
  double place_rows() {
    for (const Indices& row : rows_) {
      double height = 0;
      double shift = 0;
      for (const size_t vertex : row) {
        height = std::max(height, vertices_[vertex].size.height);
        for (const size_t upper : vertices_[vertex].above) {
          shift = std::max(shift, std::abs(x_of(vertex) - x_of(upper)));
        }
      }
      const double gap = std::min(least_row_gap + row_gap_per_shift * shift, most_row_gap);
      row_tops_.push_back(row_bottoms_.empty() ? 0 : row_bottoms_.back() + std::round(gap));
      row_bottoms_.push_back(row_tops_.back() + height);
    }
    return row_bottoms_.back();
  }

  double x_of(size_t vertex) const { return columns_[vertices_[vertex].column].x; }
  double top_of(size_t vertex) const { return row_tops_[vertices_[vertex].row]; }

  /// Where an edge that comes from `x` meets its box. Edges from further out stay further out, so they do not cross.
  double arrival_x(const Edge& edge, double x) const {
    if (edge.to_offset) return x_of(edge.to) + *edge.to_offset;
    if (vertices_[edge.to].above.size() == 1 && edge.from_offset == 0) return x_of(edge.to);
    constexpr double usable_share = 0.8;
    const double reach = usable_share * vertices_[edge.to].size.width / 2;
    const double distance = x - x_of(edge.to);
    return x_of(edge.to) + reach * distance / (std::abs(distance) + reach);
  }

  std::vector<Point> route(const Edge& edge) const {
    const Vertex& source = vertices_[edge.from];
    std::vector<Point> points{{x_of(edge.from) + edge.from_offset, top_of(edge.from) + source.size.height}};
    const auto enter_row = [&](size_t row, double x) {
      if (x == points.back().x) return;
      const double gap_top = row_bottoms_[row - 1];
      if (points.back().y < gap_top) points.push_back({points.back().x, gap_top});
      points.push_back({x, row_tops_[row]});
    };
    const Indices& lanes = lanes_.at({edge.from, edge.output});
    for (size_t i = 0; i < rows_passed(edge); ++i) enter_row(vertices_[lanes[i]].row, x_of(lanes[i]));
    enter_row(vertices_[edge.to].row, arrival_x(edge, points.back().x));
    if (points.back().y < top_of(edge.to)) points.push_back({points.back().x, top_of(edge.to)});
    return points;
  }

  size_t box_count_;
  const std::vector<Edge>& edges_;
  std::vector<Vertex> vertices_;     ///< The boxes, and then the lanes.
  std::map<Outlet, Indices> lanes_;  ///< From the row below the box downward.
  std::vector<Indices> rows_;
  std::vector<Column> columns_;
  std::vector<double> row_tops_;
  std::vector<double> row_bottoms_;
};

}  // namespace

size_t count_lanes(size_t box_count, const std::vector<Edge>& edges) {
  const Indices rows = rows_of_boxes(box_count, edges);
  std::map<Outlet, size_t> longest;
  for (const Edge& edge : edges) {
    size_t& lanes = longest[{edge.from, edge.output}];
    lanes = std::max(lanes, rows[edge.to] - rows[edge.from] - 1);
  }
  size_t count = 0;
  for (const auto& entry : longest) count += entry.second;
  return count;
}

Layout layered_layout(const std::vector<Size>& boxes, const std::vector<Edge>& edges) {
  return boxes.empty() ? Layout() : LayoutBuilder(boxes, edges).build();
}

}  // namespace tarn::plot
