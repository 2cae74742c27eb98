// A model's graph as SVG. A nested model is laid out by itself, and is then one large box of the graph around it.

#include <tarn/plot.hpp>

#include <algorithm>
#include <unordered_set>

#include "backends/support/encoding.hpp"
#include "backends/support/fail.hpp"
#include "backends/support/files/output.hpp"
#include "framework/models/connections.hpp"
#include "framework/reporting/layered_layout.hpp"
#include "framework/reporting/markup.hpp"
#include "framework/reporting/text.hpp"

namespace tarn {
namespace plot {
namespace {

/// The font is monospaced, 12 pixels high, and a little over 0.6 times as wide, so text needs no font to be measured.
constexpr double character_width = 7.3;
constexpr double line_height = 15;
constexpr double padding = 7;
constexpr double frame_padding = 14;
constexpr double page_margin = 16;
constexpr double arrow_length = 7;

constexpr size_t most_characters = 60;
constexpr size_t most_shapes = 4;
constexpr int deepest_frame = 8;
/// For each box that the options allow. They bound the time and the file's size on a densely connected graph.
constexpr int64_t edges_per_box = 10;
constexpr int64_t lanes_per_box = 50;

struct Colours {
  const char* fill;
  const char* stroke;
};
constexpr Colours input_colours{"#e6f4e6", "#4c8c4c"};
constexpr Colours weighted_colours{"#e3f0f6", "#1f7a99"};
constexpr Colours plain_colours{"#f7f8f9", "#8a9aa3"};
constexpr Colours shared_colours{"#fdeedf", "#c2571a"};
constexpr Colours frame_colours{"#ffffff", "#8a9aa3"};

/// A line of text, cut to `most_characters`.
struct Label {
  std::string text;
  double width = 0;

  explicit Label(const std::string& whole) {
    constexpr unsigned char first_wide_lead = 0xE2;  // From U+2000 on lie CJK and emoji, which take two columns.
    size_t characters = 0;
    for (const char letter : as_utf8(whole)) {
      const auto byte = static_cast<unsigned char>(letter);
      const bool starts_character = (byte & 0xC0) != 0x80;
      if (starts_character) {
        width += byte >= first_wide_lead ? 2 * character_width : character_width;
        ++characters;
      }
      if (characters > most_characters) {
        text += "…";
        break;
      }
      text += letter;
    }
  }
};

/// Something drawn, with its top left corner at (0, 0).
struct Figure {
  std::string svg{};
  Size size{};
  /// For a model: where its inputs and outputs lie, from its middle.
  std::vector<double> input_offsets{};
  std::vector<double> output_offsets{};
};

std::string moved_to(Point corner, const std::string& svg) {
  return fmt::format("<g transform=\"translate({:.1f} {:.1f})\">{}</g>\n", corner.x, corner.y, svg);
}

/// Lines of text from the top of a box, the first in bold, and `content` below them. Outputs have a heavy outline.
Figure draw_box(const std::vector<std::string>& lines, const Colours& colours, bool is_output, Figure content = {}) {
  const std::vector<Label> labels(lines.begin(), lines.end());
  const double text_height = line_height * static_cast<double>(labels.size()) + 2 * padding;
  Size size{std::ranges::max(labels, {}, &Label::width).width + 4 * padding, text_height};
  if (!content.svg.empty()) {
    size.width = std::max(size.width, content.size.width + 2 * frame_padding);
    size.height += content.size.height + frame_padding;
  }
  std::string svg = fmt::format(
      R"(<title>{}</title><rect width="{:.1f}" height="{:.1f}" rx="5" fill="{}" stroke="{}" stroke-width="{}"/>)",
      escaped_markup(lines[0]), size.width, size.height, colours.fill, colours.stroke, is_output ? 3 : 1);
  constexpr double first_baseline = padding + 11;
  for (size_t i = 0; i < labels.size(); ++i) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)", size.width / 2,
                       first_baseline + line_height * static_cast<double>(i),
                       i == 0 ? R"(font-weight="bold" fill="#1c2b33")" : R"(fill="#4a5b64")",
                       escaped_markup(labels[i].text));
  }
  if (!content.svg.empty()) svg += moved_to({(size.width - content.size.width) / 2, text_height}, content.svg);
  return {svg, size, std::move(content.input_offsets), std::move(content.output_offsets)};
}

/// Straight where x stays, and otherwise an S that is vertical at both ends. It ends in an arrowhead.
std::string draw_edge(std::vector<Point> route) {
  const Point tip = route.back();
  route.back().y -= arrow_length;
  std::string path = fmt::format("M{:.1f} {:.1f}", route[0].x, route[0].y);
  for (size_t i = 1; i < route.size(); ++i) {
    const Point& from = route[i - 1];
    const Point& to = route[i];
    if (from.x == to.x) {
      path += fmt::format("V{:.1f}", to.y);
    } else {
      path += fmt::format("C{0:.1f} {1:.1f} {2:.1f} {1:.1f} {2:.1f} {3:.1f}", from.x, (from.y + to.y) / 2, to.x, to.y);
    }
  }
  return fmt::format(R"(<path d="{0}" fill="none" stroke="#5d7079" stroke-width="1.2"/>)"
                     R"(<path d="M{1:.1f} {2:.1f}l-3.5 -{3}h7z" fill="#5d7079"/>)"
                     "\n",
                     path, tip.x, tip.y, arrow_length);
}

/// The edges among the first `count` calls. It stops once there are more than `limit`.
std::vector<Edge> edges_among(const Graph& graph, size_t count, int64_t limit) {
  std::vector<Edge> edges;
  for (size_t to = 0; to < count && std::ssize(edges) <= limit; ++to) {
    for (const Symbol& input : graph.calls[to]->inputs) {
      edges.push_back({.from = graph.positions.at(input.call().get()), .to = to, .output = input.index()});
    }
  }
  return edges;
}

class GraphPainter {
 public:
  explicit GraphPainter(const PlotOptions& options) : expands_nested_(options.expand_nested) {
    if (options.max_boxes < 1) fail("max_boxes must be at least 1, got {}", options.max_boxes);
    boxes_left_ = std::min<int64_t>(options.max_boxes, INT32_MAX);
    edges_left_ = boxes_left_ * edges_per_box;
    lanes_left_ = boxes_left_ * lanes_per_box;
  }

  Figure draw_model(const Model& model) {
    const Connections connections(model);
    const size_t total = connections.graph().calls.size();
    size_t count = std::min<size_t>(total, boxes_left_);
    // The first call is an input, which has no edges, so this ends.
    while (!reserve(connections.graph(), count)) count /= 2;
    Figure figure = draw_graph(connections, count, 0);
    if (count == total) return figure;

    const Figure note = draw_box(
        {fmt::format("{} more layer calls", with_commas(static_cast<int64_t>(total - count))), "are not drawn"},
        frame_colours, false);
    const double top = figure.size.height + page_margin;
    const double width = std::max(figure.size.width, note.size.width);
    return {moved_to({(width - figure.size.width) / 2, 0}, figure.svg) +
                moved_to({(width - note.size.width) / 2, top}, note.svg),
            {width, top + note.size.height}};
  }

 private:
  /// Takes what the first `count` calls need from what is left, if there is enough.
  bool reserve(const Graph& graph, size_t count) {
    if (static_cast<int64_t>(count) > boxes_left_) return false;
    const std::vector<Edge> edges = edges_among(graph, count, edges_left_);
    if (std::ssize(edges) > edges_left_) return false;
    const auto lanes = static_cast<int64_t>(count_lanes(count, edges));
    if (lanes > lanes_left_) return false;
    boxes_left_ -= static_cast<int64_t>(count);
    edges_left_ -= std::ssize(edges);
    lanes_left_ -= lanes;
    return true;
  }

  /// The layers of a nested model. Empty for any other layer, and for a model that stays one box.
  Figure draw_inside(const Layer& layer, int depth) {
    if (!expands_nested_ || depth >= deepest_frame || !is_model(layer) || too_large_.contains(&layer.impl())) return {};
    const Model model(layer);
    if (model.inputs().empty()) return {};
    const Connections connections(model);
    // A model that is written as code has no graph but the call of itself.
    if (connections.call_count(model) > 0) return {};
    const size_t count = connections.graph().calls.size();
    if (reserve(connections.graph(), count)) return draw_graph(connections, count, depth + 1);
    too_large_.insert(&layer.impl());
    return {};
  }

  int64_t params_of(const Layer& layer) {
    const auto [entry, is_new] = params_.try_emplace(&layer.impl(), 0);
    if (is_new) entry->second = layer.count_params();
    return entry->second;
  }

  Figure draw_call(const LayerCall& call, const Connections& connections, bool is_output, int depth) {
    const Layer& layer = call.layer;
    const int64_t params = params_of(layer);
    std::vector<std::string> lines{layer.name(), layer.class_name()};
    if (params > 0) lines[1] += fmt::format(", {} params{}", with_commas(params), layer.trainable() ? "" : ", frozen");
    const size_t call_count = connections.call_count(layer);
    if (call_count > 1) {
      lines.push_back(fmt::format("shared: call {} of {}", connections.number_of(call) + 1, call_count));
    }
    for (size_t i = 0; i < std::min(call.outputs.size(), most_shapes); ++i) {
      lines.push_back(to_string(call.outputs[i].shape));
    }
    if (call.outputs.size() > most_shapes) {
      lines.push_back(fmt::format("and {} more outputs", call.outputs.size() - most_shapes));
    }

    Figure inside = draw_inside(layer, depth);
    Colours colours = params > 0 ? weighted_colours : plain_colours;
    if (call.inputs.empty()) colours = input_colours;
    if (call_count > 1) colours = shared_colours;
    if (!inside.svg.empty()) colours.fill = frame_colours.fill;
    Figure box = draw_box(lines, colours, is_output, std::move(inside));

    // Several outputs leave a plain box from left to right.
    const auto outputs = static_cast<double>(call.outputs.size());
    for (size_t i = box.output_offsets.size(); i < call.outputs.size(); ++i) {
      box.output_offsets.push_back(box.size.width * (static_cast<double>(i + 1) / (outputs + 1) - 0.5));
    }
    return box;
  }

  /// The first `count` calls.
  Figure draw_graph(const Connections& connections, size_t count, int depth) {
    const Graph& graph = connections.graph();
    std::unordered_set<const LayerCall*> outputs;
    for (const Symbol& output : graph.outputs) outputs.insert(output.call().get());
    std::vector<Figure> boxes;
    std::vector<Size> sizes;
    for (size_t i = 0; i < count; ++i) {
      boxes.push_back(draw_call(*graph.calls[i], connections, outputs.contains(graph.calls[i]), depth));
      sizes.push_back(boxes.back().size);
    }

    std::vector<Edge> edges = edges_among(graph, count, INT64_MAX);
    size_t operand = 0;
    for (size_t i = 0; i < edges.size(); ++i) {
      Edge& edge = edges[i];
      operand = i > 0 && edges[i - 1].to == edge.to ? operand + 1 : 0;
      edge.from_offset = boxes[edge.from].output_offsets[edge.output];
      if (operand < boxes[edge.to].input_offsets.size()) edge.to_offset = boxes[edge.to].input_offsets[operand];
    }

    const Layout layout = layered_layout(sizes, edges);
    Figure figure{.size = layout.size};
    for (const std::vector<Point>& route : layout.routes) figure.svg += draw_edge(route);
    for (size_t i = 0; i < count; ++i) figure.svg += moved_to(layout.corners[i], boxes[i].svg);
    if (depth == 0) return figure;

    const auto offset_of = [&](const Symbol& symbol) {
      const size_t box = graph.positions.at(symbol.call().get());
      const double middle = layout.corners[box].x + sizes[box].width / 2;
      return middle + boxes[box].output_offsets[symbol.index()] - layout.size.width / 2;
    };
    for (const Symbol& input : graph.inputs) figure.input_offsets.push_back(offset_of(input));
    for (const Symbol& output : graph.outputs) figure.output_offsets.push_back(offset_of(output));
    return figure;
  }

  bool expands_nested_;
  int64_t boxes_left_ = 0;
  int64_t edges_left_ = 0;
  int64_t lanes_left_ = 0;
  std::unordered_set<const LayerImpl*> too_large_;
  std::unordered_map<const LayerImpl*, int64_t> params_;
};

}  // namespace
}  // namespace plot

std::string model_to_svg(const Model& model, const PlotOptions& options) {
  const plot::Figure figure = plot::GraphPainter(options).draw_model(model);
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}" )"
      R"(role="img" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="12" text-anchor="middle">)"
      "\n<title>{2}</title><rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{3}</svg>\n",
      figure.size.width + 2 * plot::page_margin, figure.size.height + 2 * plot::page_margin,
      escaped_markup(model.name()), plot::moved_to({plot::page_margin, plot::page_margin}, figure.svg));
}

void plot_model(const Model& model, const std::string& path, const PlotOptions& options) {
  const std::string svg = model_to_svg(model, options);
  write_file(path, [&](const ByteSink& write) { write(svg); });
}

}  // namespace tarn
