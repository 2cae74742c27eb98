// All pooling, from the same tables of windows that the backends use.

#include <algorithm>

#include "framework/formats/c/writers.hpp"

namespace tarn::c99 {
namespace {

/// One field of the window of `output`: a formula if the values rise evenly, and otherwise an entry of a table.
std::string window_field(Function& f, const PoolAxis& axis, int64_t Window::*field, const std::string& table,
                         const std::string& output) {
  std::vector<int32_t> values;
  for (const Window& window : axis.windows) values.push_back(static_cast<int32_t>(window.*field));
  const int32_t step = values.size() > 1 ? values[1] - values[0] : 0;
  const bool is_even =
      std::ranges::adjacent_find(values, [&](int32_t a, int32_t b) { return b - a != step; }) == values.end();
  if (is_even) return sum_of({{output, step}}, values[0]);
  return fmt::format("{}[{}]", f.table(Tensor({std::ssize(values)}, values, Device::host()), table), output);
}

class PoolWriter {
 public:
  PoolWriter(Function& f, const ir::Pool& kind)
      : f_(f),
        kind_(kind),
        g_(kind.spec.geometry(f.input_shape(0))),
        has_indices_(f.node().outputs.size() > ir::Pool::indices) {}

  void write() {
    if (has_indices_ && g_.input_cells() > largest_exact_integer)
      fail("a float cannot count {} positions", g_.input_cells());
    f_.input(0, "x");
    sample_ = f_.loop("sample", g_.batch);
    std::vector<Term> output{{sample_, g_.output_cells() * g_.channels}};
    int64_t step = g_.output_cells() * g_.channels;
    for (size_t i = 0; i < g_.axes.size(); ++i) {
      step /= g_.axes[i].output_size();
      outputs_[i] = f_.loop(axis_names[i], g_.axes[i].output_size());
      output.push_back({outputs_[i], step});
    }
    f_.line("float* out = {};", advanced("y", sum_of(output)));
    if (has_indices_) f_.line("float* where = {};", advanced("indices", sum_of(output)));
    write_windows();
    f_.output(ir::Pool::values, "y");
    if (has_indices_) f_.output(ir::Pool::indices, "indices");
  }

 private:
  static constexpr std::array axis_names{"plane", "row", "column"};

  std::string field(size_t axis, int64_t Window::*member, const char* name) {
    return window_field(f_, g_.axes[axis], member, fmt::format("{}_{}s", axis_names[axis], name), outputs_[axis]);
  }

  /// Opens the loops over a window's taps, and declares `in`.
  void open_taps() {
    std::vector<Term> position;
    int64_t step = g_.input_cells();
    for (size_t i = 0; i < g_.axes.size(); ++i) {
      step /= g_.axes[i].input_size;
      const std::string tap = counts_[i] == "1" ? "" : fmt::format("{}_tap", axis_names[i]);
      if (!tap.empty()) f_.open(fmt::format("for (long {0} = 0; {0} < {1}; ++{0})", tap, counts_[i]));
      position.push_back({sum_of({{starts_[i]}, {tap, g_.axes[i].step}}), step});
    }
    f_.line("const long position = {};", sum_of(position));
    f_.line("const float* in = {};",
            advanced("x", sum_of({{sample_, g_.input_cells() * g_.channels}, {"position", g_.channels}})));
  }

  int64_t most_taps() const {
    int64_t taps = 1;
    for (const PoolAxis& axis : g_.axes) taps *= std::ranges::max(axis.windows, {}, &Window::count).count;
    return taps;
  }

  void for_channels(const std::string& statement) { f_.lanes(g_.channels, statement); }

  void for_taps(const std::string& statement) {
    const Function::Scope scope(f_);
    f_.open("");
    open_taps();
    if (has_indices_) {
      for_channels(
          "if (where[j] < 0.0f || in[j] > out[j] || (in[j] != in[j] && out[j] == out[j])) where[j] = (float)position;");
    }
    for_channels(statement);
  }

  void write_windows() {
    for (size_t i = 0; i < g_.axes.size(); ++i) {
      starts_[i] = field(i, &Window::start, "start");
      counts_[i] = field(i, &Window::count, "count");
    }
    switch (kind_.mode) {
      case ir::PoolMode::max: write_maximum(); break;
      case ir::PoolMode::average: write_average(); break;
      case ir::PoolMode::lp: write_norm(); break;
    }
  }

  void write_maximum() {
    f_.kind = "max_pool";
    for_channels("out[j] = -INFINITY;");
    if (has_indices_) for_channels("where[j] = -1.0f;");
    for_taps("out[j] = maximum(out[j], in[j]);");
  }

  void write_average() {
    f_.kind = "average_pool";
    if (most_taps() > most_terms_of_plain_sum) {
      write_long_sums(f_, "out", g_.channels, most_taps(), [&] {
        open_taps();
        return "in";
      });
    } else {
      for_channels("out[j] = 0.0f;");
      for_taps("out[j] += in[j];");
    }
    std::string divisor = "1.0f";
    for (size_t i = 0; i < g_.axes.size(); ++i) {
      const std::string factor = field(i, &Window::divisor, "divisor");
      if (factor != "1") divisor += fmt::format(" * (float)({})", factor);
    }
    f_.line("const float scale = 1.0f / ({});", divisor);
    for_channels("out[j] *= scale;");
  }

  /// Relative to the window's largest magnitude, since a high power would overflow.
  void write_norm() {
    f_.kind = "lp_pool";
    const std::string channel = sum_of({{f_.loop("channel", g_.channels)}});
    f_.line("float largest = 0.0f;");
    f_.line("{} total = 0;", most_taps() > most_terms_of_plain_sum ? "double" : "float");
    const std::string power = literal(static_cast<float>(kind_.power));
    for (const std::string& statement : {fmt::format("largest = maximum(largest, fabsf(in[{}]));", channel),
                                         fmt::format("total += powf(fabsf(in[{}]) / largest, {});", channel, power)}) {
      const Function::Scope scope(f_);
      f_.open("");
      open_taps();
      f_.line("{}", statement);
    }
    f_.line("out[{}] = largest > 0.0f && largest < INFINITY ? largest * powf((float)total, 1.0f / {}) : largest;",
            channel, power);
  }

  Function& f_;
  const ir::Pool& kind_;
  PoolGeometry g_;
  bool has_indices_;
  std::string sample_;  ///< These are expressions of the C.
  std::array<std::string, 3> outputs_;
  std::array<std::string, 3> starts_;
  std::array<std::string, 3> counts_;
};

}  // namespace

void write_pool(Function& f, const ir::Pool& kind) { PoolWriter(f, kind).write(); }

}  // namespace tarn::c99
