#include <cmath>

#include "framework/formats/c/writers.hpp"

namespace tarn::c99 {
namespace {

float identity_of(Reduction code) {
  switch (code) {
    case Reduction::sum: return 0;
    case Reduction::product: return 1;
    case Reduction::max: return -INFINITY;
    case Reduction::min: return INFINITY;
  }
  fail_for_enumerator(code);
}

/// The statement that takes `value` into `total`.
std::string combining(Reduction code, const std::string& total, const std::string& value) {
  switch (code) {
    case Reduction::sum: return fmt::format("{} += {};", total, value);
    case Reduction::product: return fmt::format("{} *= {};", total, value);
    case Reduction::max: return fmt::format("{0} = maximum({0}, {1});", total, value);
    case Reduction::min: return fmt::format("{0} = minimum({0}, {1});", total, value);
  }
  fail_for_enumerator(code);
}

/// Declares `total`, and reduces a row into it. A compiler may not reorder a sum, so the lanes are spelled out.
void reduce_row(Function& f, Reduction code, const std::string& total, const std::string& row, int64_t size) {
  constexpr int64_t lane_count = 8;
  const int64_t whole = size >= 2 * lane_count ? size / lane_count * lane_count : 0;
  f.line("float {} = {};", total, literal(identity_of(code)));
  if (whole > 0) {
    const Function::Scope scope(f);
    f.open("");
    f.line("float lanes[{}];", lane_count);
    f.line("for (int j = 0; j < {}; ++j) lanes[j] = {}[j];", lane_count, row);
    {
      const Function::Scope of_blocks(f);
      f.open(fmt::format("for (long i = {0}; i < {1}; i += {0})", lane_count, whole));
      f.lanes(lane_count, combining(code, "lanes[j]", row + "[i + j]"));
    }
    f.line("for (int j = 0; j < {}; ++j) {}", lane_count, combining(code, total, "lanes[j]"));
  }
  if (whole < size) f.line("for (long i = {}; i < {}; ++i) {}", whole, size, combining(code, total, row + "[i]"));
}

void write_position(Function& f, Reduction code, const AxisSplit& split) {
  if (split.size > largest_exact_integer) fail("a float cannot count {} positions", split.size);
  const std::string outer = f.loop("outer", split.outer);
  const std::string inner = f.loop("inner", split.inner);
  f.line("const float* in = {};", advanced("x", sum_of({{outer, split.size * split.inner}, {inner}})));
  f.line("long best = 0;");
  {
    const Function::Scope scope(f);
    f.open(fmt::format("for (long i = 1; i < {}; ++i)", split.size));
    f.line("const float value = in[{}];", sum_of({{"i", split.inner}}));
    f.line("const float record = in[{}];", sum_of({{"best", split.inner}}));
    f.line("if (value {} record || (value != value && record == record)) best = i;",
           code == Reduction::max ? '>' : '<');
  }
  f.line("y[{}] = (float)best;", sum_of({{outer, split.inner}, {inner}}));
}

}  // namespace

void write_reduction(Function& f, const ir::Reduce& kind) {
  const AxisSplit split = split_at(f.input_shape(0), kind.first, kind.last);
  f.kind = "reduce";
  f.description = f.node().kernel->name();
  f.input(0, "x");
  f.output(0, "y");
  if (kind.gives_position) {
    write_position(f, kind.code, split);
    return;
  }
  const std::string outer = f.loop("outer", split.outer);
  f.line("const float* in = {};", advanced("x", sum_of({{outer, split.size * split.inner}})));
  if (split.inner == 1) {
    reduce_row(f, kind.code, "total", "in", split.size);
    f.line("y[{}] = total;", sum_of({{outer}}));
    return;
  }
  f.line("float* totals = {};", advanced("y", sum_of({{outer, split.inner}})));
  f.lanes(split.inner, fmt::format("totals[j] = {};", literal(identity_of(kind.code))));
  const std::string i = f.loop("i", split.size);
  f.lanes(split.inner, combining(kind.code, "totals[j]", fmt::format("in[{}]", sum_of({{i, split.inner}, {"j"}}))));
}

void write_softmax(Function& f, bool takes_log) {
  const int64_t size = f.output_shape()[-1];
  f.kind = takes_log ? "log_softmax" : "softmax";
  f.input(0, "x");
  f.output(0, "y");
  const std::string start = sum_of({{f.loop("row", f.output_shape().size() / size), size}});
  f.line("const float* in = {};", advanced("x", start));
  f.line("float* out = {};", advanced("y", start));
  reduce_row(f, Reduction::max, "largest", "in", size);
  f.lanes(size, "out[j] = exp_of_negative(in[j] - largest);");
  reduce_row(f, Reduction::sum, "total", "out", size);
  f.line("const float {};", takes_log ? "log_total = logf(total)" : "scale = 1.0f / total");
  f.lanes(size, takes_log ? "out[j] = in[j] - largest - log_total;" : "out[j] *= scale;");
}

}  // namespace tarn::c99
