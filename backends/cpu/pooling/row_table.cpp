#include "backends/cpu/pooling/row_table.hpp"

#include <algorithm>
#include <limits>

namespace tarn::cpu {
namespace {

/// So few channels would leave most of a vector idle, so their runs span several pixels.
constexpr int64_t most_narrow_channels = 4;
/// From this many taps on, reading along a window repays folding the lanes at its end.
constexpr int64_t long_window = 96;

/// Runs across the channels of one output pixel.
void add_pixel_runs(RowTable& table, const PoolAxis& axis, int64_t lanes, Run::Kind kind) {
  for (int64_t pixel = 0; pixel < axis.output_size(); ++pixel) {
    const Window& window = axis.windows[pixel];
    for (int64_t c = 0; c < table.channels; c += lanes) {
      table.runs.push_back({pixel * table.channels + c, window.start * table.channels + c, window.count,
                            static_cast<int32_t>(std::min(lanes, table.channels - c)), kind});
    }
  }
}

/// Runs across several output pixels. Unused lanes repeat the last output, so that they read valid memory.
void add_row_runs(RowTable& table, const PoolAxis& axis, int64_t lanes) {
  ScratchVector<int32_t> firsts(lanes);
  ScratchVector<int32_t> counts(lanes);
  for (int64_t target = 0; target < table.output_length; target += lanes) {
    Run run{.target = target, .count = static_cast<int32_t>(std::min(lanes, table.output_length - target))};
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const int64_t element = target + std::min<int64_t>(lane, run.count - 1);
      const Window& window = axis.windows[element / table.channels];
      firsts[lane] = static_cast<int32_t>(window.start * table.channels + element % table.channels);
      counts[lane] = static_cast<int32_t>(window.count);
      run.taps = std::max(run.taps, window.count);
      if (lane < run.count && (firsts[lane] != firsts[0] + lane || counts[lane] != counts[0])) {
        run.kind = Run::Kind::gathered;
      }
    }
    run.source = run.kind == Run::Kind::dense ? firsts[0] : std::ssize(table.first_taps);
    if (run.kind == Run::Kind::gathered) {
      table.first_taps.insert(table.first_taps.end(), firsts.begin(), firsts.end());
      table.tap_counts.insert(table.tap_counts.end(), counts.begin(), counts.end());
    }
    table.runs.push_back(run);
  }
}

}  // namespace

RowTable::RowTable(const PoolAxis& axis, int64_t channel_count, int64_t lanes, bool reads_along)
    : channels(channel_count),
      tap_step(std::min(axis.step, axis.input_size) * channel_count),
      input_length(axis.input_size * channel_count),
      output_length(axis.output_size() * channel_count) {
  const bool is_narrow = channels <= most_narrow_channels && channels < lanes &&
                         input_length + tap_step <= std::numeric_limits<int32_t>::max();
  const auto is_long = [](const Window& window) { return window.count >= long_window; };
  if (!is_narrow) {
    add_pixel_runs(*this, axis, lanes, Run::Kind::dense);
  } else if (reads_along && axis.step == 1 && std::all_of(axis.windows.begin(), axis.windows.end(), is_long)) {
    add_pixel_runs(*this, axis, lanes, Run::Kind::along);
  } else {
    add_row_runs(*this, axis, lanes);
  }
}

PoolAxis transposed(const PoolAxis& axis) {
  PoolAxis result{axis.output_size(), 1, std::vector<Window>(axis.input_size)};
  int64_t first = 0;
  int64_t last = 0;
  for (int64_t input = 0; input < axis.input_size; ++input) {
    while (last < axis.output_size() && axis.windows[last].start <= input) ++last;
    while (first < last && axis.windows[first].start + axis.windows[first].count <= input) ++first;
    result.windows[input] = {first < last ? first : 0, last - first, 1};
  }
  return result;
}

void for_each_row_window(const PoolGeometry& geometry, int64_t begin, int64_t end,
                         FunctionRef<const RowWindow&> visit) {
  const PoolAxis& depth = geometry.axes[0];
  const PoolAxis& height = geometry.axes[1];
  RowWindow window;
  window.sample = begin / output_rows(geometry);
  int64_t z = begin / height.output_size() % depth.output_size();
  int64_t y = begin % height.output_size();
  for (window.output_row = begin; window.output_row < end; ++window.output_row) {
    const Window& d = depth.windows[z];
    const Window& h = height.windows[y];
    window.divisor = static_cast<double>(d.divisor) * static_cast<double>(h.divisor);
    window.rows.resize(d.count * h.count);
    for (int64_t i = 0; i < d.count; ++i) {
      const int64_t top = (d.start + i * depth.step) * height.input_size + h.start;
      for (int64_t j = 0; j < h.count; ++j) window.rows[i * h.count + j] = top + j * height.step;
    }
    visit(window);
    ++y;
    if (y < height.output_size()) continue;
    y = 0;
    ++z;
    if (z == depth.output_size()) {
      z = 0;
      ++window.sample;
    }
  }
}

}  // namespace tarn::cpu
