#include "framework/io/html.hpp"

#include <algorithm>
#include <cmath>

#include "backends/fail.hpp"
#include "framework/io/pictures.hpp"
#include "layers/config/encoding.hpp"

namespace tarn::html {
namespace {

constexpr std::string_view style = R"(
body { font: 15px/1.4 system-ui, sans-serif; color: #1c2b33; background: white; max-width: 1120px; margin: 24px auto; padding: 0 16px }
h1 { margin: 0 } h2 { font-size: 18px; margin: 24px 0 8px } p { margin: 4px 0; color: #4a5b64; white-space: pre-wrap }
.row { display: flex; flex-wrap: wrap; gap: 0 40px } section { max-width: 100%; overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 3px 9px; text-align: right; white-space: nowrap } th { font-weight: 600 } .text { text-align: left }
thead th { border-bottom: 1px solid #9fb0b8 }
.pictures { display: flex; flex-wrap: wrap; gap: 12px }
figure { margin: 0; width: 126px; font-size: 13px; overflow-wrap: anywhere } figure small { color: #4a5b64 }
img { width: 126px; height: 126px; object-fit: contain; background: #eef2f4; image-rendering: pixelated }
svg { max-width: 100%; font-size: 12px }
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
  return span <= 6 * power ? power : span <= 12 * power ? 2 * power : span <= 30 * power ? 5 * power : 10 * power;
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : as_utf8(text)) {
    safe += std::string_view("<>&\"'").find(letter) == std::string_view::npos ? std::string(1, letter)
                                                                              : fmt::format("&#{};", int{letter});
  }
  return safe;
}

std::string page(const std::string& title, const std::string& body) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{0}</title><style>{1}</style></head>
<body><h1>{0}</h1>
{2}</body></html>
)",
                     escaped(title), style, body);
}

std::string table(const std::vector<std::vector<std::string>>& rows, size_t text_columns) {
  std::string text = "<table><thead>";
  for (const auto& row : rows) {
    const bool is_head = &row == rows.data();
    text += "<tr>";
    for (size_t i = 0; i < row.size(); ++i)
      text += fmt::format("<{0}{1}>{2}</{0}>", is_head ? "th" : "td", i < text_columns ? R"( class="text")" : "",
                          escaped(row[i]));
    text += is_head ? "</tr></thead>\n" : "</tr>\n";
  }
  return text + "</table>\n";
}

std::string curve(const History& history, const std::string& name) {
  std::vector<std::vector<double>> series{history[name]};
  if (history.contains("val_" + name)) series.push_back(history["val_" + name]);
  double low = INFINITY;
  double high = -INFINITY;
  for (const auto& values : series) {
    for (const double value : values) {
      if (std::isfinite(value)) low = std::min(low, value), high = std::max(high, value);
    }
  }
  if (low > high) return "";
  const double step = round_step(std::max({high - low, 0.01 * std::abs(high), 1e-12}));
  low = std::floor(low / step) * step;
  const int64_t lines = std::max<int64_t>(1, std::llround(std::ceil((high - low) / step)));
  const auto epochs = static_cast<double>(series[0].size());
  const auto x_of = [&](double epoch) { return epochs == 1 ? 290 : 70 + 440 * (epoch - 1) / (epochs - 1); };
  const auto y_of = [&](double value) { return 190 - 160 * (value - low) / (step * static_cast<double>(lines)); };

  std::string svg = fmt::format(
      R"(<svg width="530" height="226" viewBox="0 0 530 226" role="img" aria-label="{} by epoch">)", escaped(name));
  for (int64_t line = 0; line <= lines; ++line) {
    const double value = low + step * static_cast<double>(line);
    svg += fmt::format(
        R"(<path d="M56 {0:.1f}H524" stroke="#dde4e8"/><text x="50" y="{0:.1f}" dy="4" text-anchor="end">{1:.4g}</text>)",
        y_of(value), std::abs(value) < step / 2 ? 0 : value);
  }
  const int64_t gap = std::max<int64_t>(1, std::llround(round_step(epochs)));
  for (int64_t epoch = gap; epoch <= std::ssize(series[0]); epoch += gap) {
    svg += fmt::format(R"(<text x="{:.1f}" y="207" text-anchor="middle">{}</text>)", x_of(static_cast<double>(epoch)),
                       epoch);
  }
  svg += R"(<text x="290" y="223" text-anchor="middle">epoch</text>)";
  for (size_t number = 0; number < series.size(); ++number) {
    std::string points;
    svg += fmt::format(R"(<g fill="{}"><text x="{}" y="16" font-weight="600">{}</text>)",
                       number == 0 ? "#1f7a99" : "#c2571a", 56 + 70 * number, number == 0 ? "training" : "validation");
    for (size_t i = 0; i < series[number].size(); ++i) {
      const double value = series[number][i];
      if (!std::isfinite(value)) continue;
      const double x = x_of(static_cast<double>(i + 1));
      points += fmt::format("{:.1f},{:.1f} ", x, y_of(value));
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>epoch {}: {:.5g}</title></circle>)", x,
                         y_of(value), i + 1, value);
    }
    svg += fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/></g>)", points,
                       number == 0 ? "#1f7a99" : "#c2571a");
  }
  return svg + "</svg>\n";
}

std::string image(const Tensor& pixels, const std::string& description) {
  return fmt::format(R"(<img alt="{}" src="data:image/png;base64,{}">)", escaped(description),
                     base64(png_bytes(pixels)));
}

}  // namespace tarn::html
