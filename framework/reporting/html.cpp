#include "framework/reporting/html.hpp"

#include <algorithm>
#include <cmath>

#include "backends/support/fail.hpp"
#include "framework/data/images/encode.hpp"
#include "framework/reporting/markup.hpp"

namespace tarn::html {
namespace {

constexpr std::string_view style = R"(
body { font: 15px/1.4 system-ui, sans-serif; color: #1c2b33; background: white; max-width: 1120px; margin: 24px auto; padding: 0 16px }
h1 { margin: 0 } h2 { font-size: 18px; margin: 24px 0 8px } p { margin: 4px 0; color: #4a5b64; white-space: pre-wrap }
.row { display: flex; flex-wrap: wrap; gap: 0 40px } section { max-width: 100%; overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 3px 9px; text-align: right; white-space: nowrap } th { font-weight: 600 } .text { text-align: left }
thead th { border-bottom: 1px solid #9fb0b8 }
.images { display: flex; flex-wrap: wrap; gap: 12px }
figure { margin: 0; width: 126px; font-size: 13px; overflow-wrap: anywhere } figure small { color: #4a5b64 }
figure.strip { width: 390px } .strip img { margin-right: 4px }
img { width: 126px; height: 126px; object-fit: contain; background: #eef2f4; image-rendering: pixelated }
svg { max-width: 100%; font-size: 12px }
.graph { max-height: 80vh; overflow: auto } .graph svg { max-width: none }
)";

std::string base64(std::string_view bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 3) {
    uint32_t group = 0;
    for (size_t k = i; k < i + 3; ++k) group = group << 8 | (k < bytes.size() ? static_cast<uint8_t>(bytes[k]) : 0);
    for (size_t k = 0; k < 4; ++k) text += i + k <= bytes.size() ? digits[group >> (18 - 6 * k) & 63] : '=';
  }
  return text;
}

/// 1, 2 or 5 times a power of ten, so that `span` takes about five of them.
double round_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 5)));
  if (span <= 6 * power) return power;
  if (span <= 12 * power) return 2 * power;
  return span <= 30 * power ? 5 * power : 10 * power;
}

/// Where epochs and values lie in a curve's 530 by 226 pixels.
struct Axes {
  int64_t first_epoch;
  int64_t last_epoch;
  double low;   ///< The value at the lowest grid line.
  double step;  ///< Between grid lines.
  int64_t steps;

  static constexpr double left = 70;
  static constexpr double width = 440;
  static constexpr double bottom = 190;
  static constexpr double height = 160;

  double x_of(int64_t epoch) const {
    if (first_epoch == last_epoch) return left + width / 2;
    return left + width * static_cast<double>(epoch - first_epoch) / static_cast<double>(last_epoch - first_epoch);
  }
  double y_of(double value) const { return bottom - height * (value - low) / (step * static_cast<double>(steps)); }
};

/// Nothing if no value is finite.
std::optional<Axes> axes_for(const Series& training, const Series& validation) {
  int64_t first_epoch = INT64_MAX;
  int64_t last_epoch = 0;
  double low = INFINITY;
  double high = -INFINITY;
  for (const Series* series : {&training, &validation}) {
    for (const auto& [epoch, value] : *series) {
      first_epoch = std::min(first_epoch, epoch);
      last_epoch = std::max(last_epoch, epoch);
      if (!std::isfinite(value)) continue;
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  if (low > high) return std::nullopt;
  const double step = round_step(std::max({high - low, 0.01 * std::abs(high), 1e-12}));
  low = std::floor(low / step) * step;
  return Axes{first_epoch, last_epoch, low, step, std::max<int64_t>(1, std::llround(std::ceil((high - low) / step)))};
}

std::string drawn_axes(const Axes& axes) {
  std::string svg;
  for (int64_t line = 0; line <= axes.steps; ++line) {
    const double value = axes.low + axes.step * static_cast<double>(line);
    svg += fmt::format(
        R"(<path d="M56 {0:.1f}H524" stroke="#dde4e8"/><text x="50" y="{0:.1f}" dy="4" text-anchor="end">{1:.4g}</text>)",
        axes.y_of(value), std::abs(value) < axes.step / 2 ? 0 : value);
  }
  const auto epochs = static_cast<double>(axes.last_epoch - axes.first_epoch + 1);
  const int64_t gap = std::max<int64_t>(1, std::llround(round_step(epochs)));
  for (int64_t epoch = axes.first_epoch; epoch <= axes.last_epoch; ++epoch) {
    if (epoch % gap == 0) {
      svg += fmt::format(R"(<text x="{:.1f}" y="207" text-anchor="middle">{}</text>)", axes.x_of(epoch), epoch);
    }
  }
  return svg + R"(<text x="290" y="223" text-anchor="middle">epoch</text>)";
}

struct Legend {
  const char* label;
  const char* colour;
  int x;
};

std::string drawn_series(const Axes& axes, const Series& series, const Legend& legend) {
  if (series.empty()) return "";
  std::string svg = fmt::format(R"(<g fill="{}"><text x="{}" y="16" font-weight="600">{}</text>)", legend.colour,
                                legend.x, legend.label);
  std::string points;
  for (const auto& [epoch, value] : series) {
    if (!std::isfinite(value)) continue;
    points += fmt::format("{:.1f},{:.1f} ", axes.x_of(epoch), axes.y_of(value));
    svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>epoch {}: {:.5g}</title></circle>)",
                       axes.x_of(epoch), axes.y_of(value), epoch, value);
  }
  return svg +
         fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/></g>)", points, legend.colour);
}

}  // namespace

std::string page(const std::string& title, const std::string& body) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{0}</title><style>{1}</style></head>
<body><h1>{0}</h1>
{2}</body></html>
)",
                     escaped_markup(title), style, body);
}

std::string section(const std::string& title, const std::string& content) {
  return fmt::format("<section><h2>{}</h2>\n{}</section>\n", escaped_markup(title), content);
}

std::string row(const std::string& sections) { return "<div class=\"row\">" + sections + "</div>\n"; }

std::string table(const Table& rows, size_t first_number, size_t end_of_numbers) {
  std::string text = "<table><thead>";
  for (const auto& row : rows) {
    const bool is_head = &row == rows.data();
    text += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      const bool is_number = i >= first_number && i < end_of_numbers;
      text += fmt::format("<{0}{1}>{2}</{0}>", is_head ? "th" : "td", is_number ? "" : R"( class="text")",
                          escaped_markup(row[i]));
    }
    text += is_head ? "</tr></thead>\n" : "</tr>\n";
  }
  return text + "</table>\n";
}

std::string curve(const std::string& name, const Series& training, const Series& validation) {
  const std::optional<Axes> axes = axes_for(training, validation);
  if (!axes) return "";
  return fmt::format(R"(<svg width="530" height="226" viewBox="0 0 530 226" role="img" aria-label="{} by epoch">)",
                     escaped_markup(name)) +
         drawn_axes(*axes) + drawn_series(*axes, training, {"training", "#1f7a99", 56}) +
         drawn_series(*axes, validation, {"validation", "#c2571a", 126}) + "</svg>\n";
}

std::string scatter(const std::string& name, const std::vector<Point>& points) {
  constexpr double left = 64;
  constexpr double bottom = 260;
  constexpr double side = 250;
  Series values;
  for (const Point& point : points) {
    for (const double value : {point.target, point.prediction}) values.emplace(values.size(), value);
  }
  const std::optional<Axes> axes = axes_for(values, {});
  if (!axes) return "";
  const auto offset = [&](double value) {
    return side * (value - axes->low) / (axes->step * static_cast<double>(axes->steps));
  };
  std::string svg = fmt::format(
      R"(<svg width="335" height="300" viewBox="0 0 335 300" role="img" aria-label="{}: predictions against targets">)",
      escaped_markup(name));
  for (int64_t line = 0; line <= axes->steps; ++line) {
    const double value = axes->low + axes->step * static_cast<double>(line);
    svg += fmt::format(
        R"(<path d="M{0} {1:.1f}h{2}M{3:.1f} {4}v-{2}" stroke="#dde4e8"/><text x="{5}" y="{1:.1f}" dy="4" text-anchor="end">{6:.4g}</text>)"
        R"(<text x="{3:.1f}" y="{4}" dy="16" text-anchor="middle">{6:.4g}</text>)",
        left, bottom - offset(value), side, left + offset(value), bottom, left - 6,
        std::abs(value) < axes->step / 2 ? 0 : value);
  }
  svg += fmt::format(R"(<path d="M{0} {1}l{2} -{2}" stroke="#c2571a"/><g fill="#1f7a99" fill-opacity="0.5">)", left,
                     bottom, side);
  for (const Point& point : points) {
    if (!std::isfinite(point.target) || !std::isfinite(point.prediction)) continue;
    svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5"><title>{}</title></circle>)",
                       left + offset(point.target), bottom - offset(point.prediction), escaped_markup(point.source));
  }
  return svg +
         R"~(</g><text x="189" y="295" text-anchor="middle">target</text><text transform="translate(12 135) rotate(-90)" text-anchor="middle">prediction</text></svg>)~";
}

std::string image(const Tensor& pixels, const std::string& description) {
  return fmt::format(R"(<img alt="{}" src="data:image/png;base64,{}">)", escaped_markup(description),
                     base64(png_bytes(pixels)));
}

}  // namespace tarn::html
