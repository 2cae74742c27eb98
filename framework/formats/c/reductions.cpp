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

bool is_long_sum(Reduction code, int64_t terms) { return code == Reduction::sum && terms > most_terms_of_plain_sum; }

/// Declares `total`, and reduces a row into it. A compiler may not reorder a sum, so the lanes are spelled out.
void reduce_row(Function& f, Reduction code, const std::string& total, const std::string& row, int64_t size) {
  constexpr int64_t lane_count = 8;
  const int64_t whole = size >= 2 * lane_count ? size / lane_count * lane_count : 0;
  f.line("float {} = {};", total, literal(identity_of(code)));
  if (whole > 0) {
    const Function::Scope scope(f);
    f.open("");
    f.line("float lanes[{}];", lane_count);
    if (is_long_sum(code, whole / lane_count)) {
      write_long_sums(f, "lanes", lane_count, whole / lane_count, [&] {
        f.open(fmt::format("for (long i = 0; i < {}; i += {})", whole, lane_count));
        return row + " + i";
      });
    } else {
      f.line("for (int j = 0; j < {}; ++j) lanes[j] = {}[j];", lane_count, row);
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

void write_long_sums(Function& f, const std::string& totals, int64_t columns, int64_t terms,
                     const std::function<std::string()>& open_terms) {
  constexpr int64_t most_columns_on_stack = 64;
  const int64_t width = std::min(columns, most_columns_on_stack);
  const Function::Scope scope(f);
  f.open("");
  const std::string first = f.blocks("first", columns, width);
  f.line("/* Each block of terms has a sum of its own, since a single running sum would drift. */");
  f.line("float of_block[{0}] = {{0}}, of_all[{0}] = {{0}};", width);
  f.line("long in_block = 0;");
  {
    const Function::Scope of_terms(f);
    f.line("const float* term = {};", advanced(open_terms(), sum_of({{first}})));
    f.lanes(width, "of_block[j] += term[j];");
    f.open(fmt::format("if (++in_block == {})", std::llround(std::sqrt(terms))));
    f.lanes(width, "of_all[j] += of_block[j];");
    f.lanes(width, "of_block[j] = 0.0f;");
    f.line("in_block = 0;");
  }
  f.lanes(width, fmt::format("{}[{}] = of_all[j] + of_block[j];", totals, sum_of({{first}, {"j"}})));
}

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
  if (is_long_sum(kind.code, split.size)) {
    write_long_sums(f, "totals", split.inner, split.size, [&] {
      return advanced("in", sum_of({{f.loop("i", split.size), split.inner}}));
    });
    return;
  }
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
