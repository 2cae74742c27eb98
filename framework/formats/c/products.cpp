// Convolutions and matrix products, as tiles of sums that a compiler can keep in vector registers:
//
//   y[row][column] = bias[column] + the sum over k of x[offset of row + offset of k] * weights[k][column]
//
// A row is a pixel, and k runs over its patch. The last tile on each axis overlaps the one before, so none is partial.

#include "backends/support/arithmetic.hpp"
#include "framework/formats/c/writers.hpp"

namespace tarn::c99 {
namespace {

/// An axis along which the input is read.
struct InputAxis {
  int64_t size;
  int64_t step;
};

/// Outermost first, with those joined that continue each other.
std::vector<InputAxis> joined(const std::vector<InputAxis>& axes) {
  std::vector<InputAxis> kept;
  for (const InputAxis& axis : axes) {
    if (axis.size == 1) continue;
    if (!kept.empty() && kept.back().step == axis.size * axis.step) {
      kept.back() = {kept.back().size * axis.size, axis.step};
    } else {
      kept.push_back(axis);
    }
  }
  return kept;
}

int64_t count_along(const std::vector<InputAxis>& axes) {
  int64_t count = 1;
  for (const InputAxis& axis : axes) count *= axis.size;
  return count;
}

struct Product {
  std::vector<InputAxis> rows{};
  std::vector<InputAxis> depth{};
  int64_t columns = 1;  ///< Of one group.
  int64_t pitch = 1;    ///< Between the rows of the weights, and of the result.
  /// Independent products, and how far apart their operands start.
  int64_t groups = 1;
  int64_t input_step = 0;
  int64_t weight_step = 0;
  int64_t output_step = 0;
  bool has_bias = false;
  bool is_depthwise = false;  ///< Whether column j reads the input j places further on.
};

struct Tile {
  int64_t rows;
  int64_t columns;
};

/// In floats, for a processor with 16 registers of 8, which also suits one with 32 of 4.
constexpr int64_t vector_floats = 8;
constexpr int64_t widest_row = 64;

Tile choose_tile(const Product& p, bool can_pad_weights) {
  const int64_t rows = count_along(p.rows);
  if (rows == 1 || p.is_depthwise) return {1, std::min(p.columns, widest_row)};
  if (p.columns < vector_floats) return {std::min<int64_t>(rows, 8), can_pad_weights ? vector_floats : p.columns};
  // The cycles of one turn, as measured with GCC.
  constexpr std::pair<Tile, double> choices[] = {{{4, 24}, 6.5}, {{6, 16}, 7.5}, {{8, 8}, 6.5}};
  Tile best{};
  double least = 0;
  for (const auto& [tile, cycles] : choices) {
    const double cost =
        cycles * static_cast<double>(ceil_divide(rows, tile.rows) * ceil_divide(p.columns, tile.columns));
    if (tile.columns > p.columns || (best.rows > 0 && cost >= least)) continue;
    best = {std::min(rows, tile.rows), tile.columns};
    least = cost;
  }
  return best;
}

/// (groups, tiles across, depth, tile's columns), so that each tile reads its weights in order.
Tensor packed_weights(const Product& p, const Tensor& weights, int64_t width) {
  const std::vector<float> from = weights.to_vector();
  const int64_t depth = count_along(p.depth);
  std::vector<float> to;
  for (int64_t group = 0; group < p.groups; ++group) {
    for (int64_t next = 0; next < p.columns; next += width) {
      const int64_t first = std::max<int64_t>(0, std::min(next, p.columns - width));
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t j = first; j < first + width; ++j)
          to.push_back(j < p.columns ? from[group * p.weight_step + k * p.pitch + j] : 0);
      }
    }
  }
  return {{p.groups, ceil_divide(p.columns, width), depth, width}, to, Device::host()};
}

/// Packed weights fill whole tiles. Flash is dear, so they may grow by a quarter, or by 4 kB.
bool is_worth_packing(const Product& p, Tile tile) {
  constexpr int64_t free_growth = 1024;
  const int64_t rows_of_weights = p.groups * count_along(p.depth);
  const int64_t growth = rows_of_weights * (round_up(p.columns, tile.columns) - p.columns);
  return tile.rows > 1 && growth <= std::max(rows_of_weights * p.columns / 4, free_growth);
}

class ProductWriter {
 public:
  ProductWriter(Function& f, const Product& product)
      : f_(f),
        p_(product),
        rows_(count_along(p_.rows)),
        packs_(f.constant(1).defined() && is_worth_packing(p_, choose_tile(p_, true))),
        tile_(choose_tile(p_, packs_)) {}

  void write() {
    f_.input(0, "x");
    if (packs_) {
      f_.line("/* The weights are (groups, tiles of columns, depth, columns of a tile). */");
      f_.table(packed_weights(p_, f_.constant(1), tile_.columns), "weights");
    } else {
      f_.input(1, "weights");
    }
    if (p_.has_bias) f_.input(ir::Conv::bias, "bias");
    std::optional<ExpressionWriter> epilogue;
    if (const auto* fused = dynamic_cast<const FusedExpression*>(f_.node().kernel.get())) {
      epilogue.emplace(f_, *fused);
      f_.description += "; then " + fused->expression.name;
    }
    f_.output(0, "y");
    group_ = f_.loop("group", p_.groups);
    // A tile's weights stay in the cache while all rows pass. A depthwise filter has so few that the input matters
    // more.
    if (p_.is_depthwise) row_ = f_.blocks("row", rows_, tile_.rows);
    column_ = f_.blocks("column", p_.columns, tile_.columns);
    if (!p_.is_depthwise) row_ = f_.blocks("row", rows_, tile_.rows);
    write_sums();
    write_results(epilogue);
  }

 private:
  std::string offset_of_row(const std::string& row) const {
    std::vector<Term> terms{{group_, p_.input_step}, {p_.is_depthwise ? column_ : ""}};
    int64_t inner = rows_;
    for (const InputAxis& axis : p_.rows) {
      const bool is_outermost = inner == rows_;
      inner /= axis.size;
      std::string place = row.find(' ') != std::string::npos && p_.rows.size() > 1 ? "(" + row + ")" : row;
      if (inner > 1) place += fmt::format(" / {}", inner);
      if (!is_outermost) place += fmt::format(" % {}", axis.size);
      terms.push_back({place, axis.step});
    }
    return sum_of(terms);
  }

  std::string offset_of_weights() const {
    if (!packs_) return sum_of({{group_, p_.weight_step}, {column_}});
    const int64_t depth = count_along(p_.depth);
    const std::string unshifted = column_.empty() || p_.columns % tile_.columns == 0 ? column_ : "next_column";
    return sum_of({{group_, round_up(p_.columns, tile_.columns) * depth}, {unshifted, depth}});
  }

  void write_sums() {
    f_.line("const float* in[{}];", tile_.rows);
    f_.line("float sums[{}][{}] = {{{{0}}}};", tile_.rows, tile_.columns);
    f_.line("const float* first_weights = {};", advanced("weights", offset_of_weights()));
    f_.line("for (int r = 0; r < {}; ++r) in[r] = {};", tile_.rows,
            advanced("x", offset_of_row(sum_of({{row_}, {"r"}}))));
    const Function::Scope scope(f_);
    std::vector<Term> in_input;
    std::vector<Term> in_weights;
    int64_t weight_step = count_along(p_.depth) * (packs_ ? tile_.columns : p_.pitch);
    for (const InputAxis& axis : p_.depth) {
      const std::string k = f_.loop(fmt::format("k{}", in_input.size()), axis.size);
      weight_step /= axis.size;
      in_input.push_back({k, axis.step});
      in_weights.push_back({k, weight_step});
    }
    f_.line("const float* w = {};", advanced("first_weights", sum_of(in_weights)));
    f_.line("const long k = {};", sum_of(in_input));
    for (int64_t r = 0; r < tile_.rows; ++r) {
      f_.lanes(tile_.columns, fmt::format("sums[{0}][j] += in[{0}][{1}] * w[j];", r, p_.is_depthwise ? "k + j" : "k"));
    }
  }

  void write_results(const std::optional<ExpressionWriter>& epilogue) {
    const bool are_groups_side_by_side = p_.output_step < p_.pitch;
    const std::string column = sum_of({{are_groups_side_by_side ? group_ : "", p_.output_step}, {column_}, {"j"}});
    const std::string r = f_.loop("r", tile_.rows);
    f_.open(fmt::format("for (int j = 0; j < {}; ++j)", std::min(tile_.columns, p_.columns)));
    f_.line("const long i = {};",
            sum_of({{group_, p_.output_step}, {sum_of({{row_}, {r}}), p_.pitch}, {column_}, {"j"}}));
    f_.line("const float sum = sums[{}][j]{};", sum_of({{r}}), p_.has_bias ? fmt::format(" + bias[{}]", column) : "");
    const auto index_of = [&](const ir::Expression::Runs& runs) {
      return runs.size() > 1 ? column : runs[0].is_broadcast ? "0" : "i";
    };
    const std::string result = epilogue ? epilogue->write(index_of, "sum") : "sum";
    f_.line("y[i] = {};", result);
  }

  Function& f_;
  const Product& p_;
  int64_t rows_;
  bool packs_;
  Tile tile_;
  std::string group_;  ///< These three are variables of the C.
  std::string column_;
  std::string row_;
};

}  // namespace

void write_conv(Function& f, const ConvSpec& spec) {
  const Shape& kernel = f.input_shape(ir::Conv::kernel);
  const ConvGeometry g = spec.geometry(f.input_shape(ir::Conv::x), kernel);
  if (g.sets > 1) fail("tarn has no C for a convolution with weights for each sample");
  const auto* fused = dynamic_cast<const FusedExpression*>(f.node().kernel.get());
  const size_t operands = fused != nullptr && fused->host ? fused->host->input_count : f.node().inputs.size();
  Product p{.columns = g.group_filters(), .pitch = g.filters, .has_bias = operands > ir::Conv::bias};
  p.is_depthwise = g.groups > 1 && g.groups == g.channels && g.groups == g.filters;
  int64_t step = g.input_cells() * g.channels;
  p.rows = {{g.batch, step}};
  for (const ConvAxis& axis : g.axes) {
    step /= axis.input;
    p.rows.push_back({axis.output, axis.stride * step});
    p.depth.push_back({axis.kernel, axis.dilation * step});
  }
  p.depth.push_back({g.group_channels(), 1});
  p.rows = joined(p.rows);
  p.depth = joined(p.depth);
  if (p.is_depthwise) {
    p.columns = g.filters;
  } else if (g.groups > 1) {
    p.groups = g.groups;
    p.input_step = g.group_channels();
    p.weight_step = p.columns;
    p.output_step = p.columns;
  }
  f.kind = p.is_depthwise ? "depthwise" : "convolution";
  f.description = fmt::format("with a kernel of {}", kernel);
  ProductWriter(f, p).write();
}

void write_matmul(Function& f) {
  const Shape& a = f.input_shape(ir::Matmul::a);
  const Shape& b = f.input_shape(ir::Matmul::b);
  f.kind = "matmul";
  f.description = fmt::format("with {}", b);
  const Product p{.rows = joined({{a[-2], a[-1]}}),
                  .depth = joined({{a[-1], 1}}),
                  .columns = b[-1],
                  .pitch = b[-1],
                  .groups = a.size() / (a[-2] * a[-1]),
                  .input_step = a[-2] * a[-1],
                  .weight_step = b[-2] * b[-1],
                  .output_step = a[-2] * b[-1]};
  ProductWriter(f, p).write();
}

}  // namespace tarn::c99
