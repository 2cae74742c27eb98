// Chooses a convolution's algorithm from its shapes, and never from timing, so that results repeat. Costs are counted
// in multiply-adds of one vector, and their factors come from `tarn bench --profile`.

#include <cmath>

#include "backends/core/settings.hpp"
#include "backends/cpu/conv/algorithms.hpp"
#include "backends/cpu/conv/folding.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn::cpu {
namespace {

/// Transforming one vector at one point, on its way into the products and on its way out.
constexpr double input_transform_cost = 5.5;
constexpr double output_transform_cost = 4;
/// Packing one vector of weights, or finishing one of their gradient.
constexpr double packing_cost = 5;
/// Loading one weight of those that do not fit the second-level cache.
constexpr double streaming_cost = 1.3;
/// Copying one vector of a folded image, and finding one of its pixels.
constexpr double folding_cost = 4;
constexpr double locating_cost = 5;
/// Adding up the lanes of a vector.
constexpr double lane_sum_cost = 10;
/// Loading and storing one vector of sums.
constexpr double accumulation_cost = 4;
/// Winograd's transforms outweigh its savings with fewer channels or filters.
constexpr int64_t least_winograd_channels = 8;

double count(int64_t number) { return static_cast<double>(number); }
double vectors(int64_t floats) { return count(ceil_divide(floats, vector_lanes())); }
double outputs_of(const ConvGeometry& g) { return count(g.batch) * count(g.output_cells()); }

/// One row of a product with this many columns. A single vector leaves it waiting for loads.
double row_cost(int64_t depth, int64_t columns) {
  constexpr double single_vector_cost = 1.35;
  return count(depth) * std::max(vectors(columns), single_vector_cost);
}

/// A product of `rows` rows with a matrix that must be packed or streamed.
double product_cost(double rows, int64_t depth, int64_t columns, bool weights_change) {
  const double weights = count(depth) * vectors(columns);
  const double arithmetic = rows * row_cost(depth, columns);
  if (weights_change) return arithmetic + packing_cost * weights;
  if (depth * columns <= large_weights()) return arithmetic;
  return std::max(arithmetic, streaming_cost * weights * count(vector_lanes()));
}

bool is_depthwise(const ConvGeometry& g) { return g.groups > 1 && g.groups == g.channels && g.groups == g.filters; }

/// Whether all samples should form one product.
bool is_batched(const ConvGeometry& g) {
  const auto is_pointwise = [](const ConvAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
  };
  // That way copies all samples into their padding at once, and keeps an offset for each output.
  constexpr int64_t most_floats = 16 << 20;
  const bool has_large_weights =
      g.kernel_size() > large_weights() && g.batch * g.input_cells() * g.channels <= most_floats;
  return g.groups == 1 && (has_large_weights || std::ranges::all_of(g.axes, is_pointwise));
}

double direct_cost(const ConvGeometry& g, bool weights_change) {
  return count(g.groups) *
         product_cost(outputs_of(g), g.taps() * g.group_channels(), g.group_filters(), weights_change);
}

/// Infinite if it does not apply.
double narrow_cost(const ConvGeometry& g) {
  if (g.groups > 1 || g.filters >= vector_lanes() / 2) return INFINITY;
  const int64_t taps_per_run = g.axes[2].dilation == 1 ? g.axes[2].kernel : 1;
  const double patch = count(g.taps() / taps_per_run) * vectors(taps_per_run * g.channels);
  return outputs_of(g) * count(g.filters) * (2 * patch + lane_sum_cost);
}

/// Scattering fills its vectors from a whole row of taps and skips the padding, but loads and stores each sum.
double scattering_cost(const ConvGeometry& g) {
  const int64_t row = g.axes[2].kernel;
  return outputs_of(g) * count(g.taps() / row) *
         (row_cost(g.filters, row * g.channels) + accumulation_cost * vectors(row * g.channels));
}

/// At stride 1, the input gradient is a convolution of the upstream with the flipped kernel.
std::optional<ConvRequest> flipped(ConvRequest request) {
  ConvGeometry& g = request.g;
  if (g.groups > 1) return std::nullopt;
  std::swap(g.channels, g.filters);
  for (ConvAxis& axis : g.axes) {
    const int64_t reach = (axis.kernel - 1) * axis.dilation;
    if (axis.stride > 1 || axis.pad > reach) return std::nullopt;
    std::swap(axis.input, axis.output);
    axis.pad = reach - axis.pad;
  }
  request.is_flipped = true;
  return request;
}

double winograd_cost(const ConvGeometry& g, const TileShape& shape, bool weights_change) {
  if (std::min(g.channels, g.filters) < least_winograd_channels) return INFINITY;
  const auto tiles_along = [](const ConvAxis& axis, int64_t tile) {
    const int64_t span = tile * axis.dilation;
    return count(axis.output / span * axis.dilation + std::min(axis.output % span, axis.dilation));
  };
  const double tiles =
      count(g.batch * g.axes[0].output) * tiles_along(g.axes[1], shape.rows) * tiles_along(g.axes[2], shape.columns);
  const double passes = shape.rows > 1 ? 2 : 1.5;
  const double transforms =
      passes * (input_transform_cost * vectors(g.channels) + output_transform_cost * vectors(g.filters));
  // Its products are short, and so a tenth slower than those of the direct way.
  constexpr double slowdown = 1.1;
  return slowdown * product_cost(tiles, shape.points() * g.channels, g.filters, weights_change) +
         tiles * count(shape.points()) * transforms;
}

enum class Pass { forward, input_gradient, filter_gradient };

struct WinogradChoice {
  Fold fold;
  const TileKernels* kernels;
  ConvRequest inner;
};

/// In a Winograd tile, the later inputs of a causal axis cancel only to within rounding, and a NaN not at all.
/// A kernel that is dilated far beyond the input reads mostly padding, which a fold would write out.
bool suits_winograd(const ConvAxis& axis) {
  return !axis.is_causal() && (axis.dilation == 1 || axis.dilation < axis.input);
}

/// The cheapest use of Winograd's algorithm, if it costs less than `least`.
std::optional<WinogradChoice> choose_winograd(const ConvRequest& request, Pass pass, double least) {
  const ConvGeometry& g = request.g;
  if (!is_winograd_enabled() || g.groups > 1 || !std::ranges::all_of(g.axes, suits_winograd)) return std::nullopt;
  std::optional<WinogradChoice> best;
  for (const TileKernels& kernels : tile_kernels()) {
    const std::optional<Fold> fold = fold_to(g, kernels.shape.tap_rows, kernels.shape.tap_columns);
    if (!fold) continue;
    std::optional<ConvRequest> inner = ConvRequest{fold->inner, request.weights_change};
    if (pass == Pass::input_gradient) inner = flipped(*inner);
    if (!inner) continue;
    double cost = winograd_cost(inner->g, kernels.shape, request.weights_change);
    if (fold->is_needed) {
      const double pixels = count(g.batch) * count(fold->inner.input_cells()) * count(fold->phases());
      cost += (pass == Pass::input_gradient ? 2 : 1) * pixels * (locating_cost + folding_cost * vectors(g.channels));
      if (request.weights_change) cost += packing_cost * vectors(fold->inner.kernel_size());
    }
    if (cost >= least) continue;
    least = cost;
    best = {*fold, &kernels, *inner};
  }
  return best;
}

double plain_cost(const ConvRequest& request) {
  return std::min(direct_cost(request.g, request.weights_change), narrow_cost(request.g));
}

bool is_narrow(const ConvGeometry& g) { return narrow_cost(g) < direct_cost(g, false); }

std::unique_ptr<ConvPlan> plain_conv(const ConvRequest& request) {
  if (is_narrow(request.g)) return narrow_conv(request);
  return is_batched(request.g) ? batched_conv(request) : direct_conv(request);
}

}  // namespace

std::unique_ptr<ConvPlan> plan_conv(const ConvRequest& request) {
  if (is_depthwise(request.g)) return depthwise_conv(request.g, false);
  if (const auto choice = choose_winograd(request, Pass::forward, plain_cost(request)))
    return folded_conv(choice->fold, winograd_conv(choice->inner, *choice->kernels));
  return plain_conv(request);
}

std::unique_ptr<ConvPlan> plan_input_gradient(const ConvRequest& request) {
  const ConvGeometry& g = request.g;
  if (is_depthwise(g)) return depthwise_conv(g, true);
  const std::optional<ConvRequest> as_conv = flipped(request);
  const double gathering = as_conv ? plain_cost(*as_conv) : INFINITY;
  const double scattering = scattering_cost(g) + (request.weights_change ? packing_cost * vectors(g.kernel_size()) : 0);
  if (const auto choice = choose_winograd(request, Pass::input_gradient, std::min(gathering, scattering)))
    return folded_input_gradient(choice->fold, winograd_conv(choice->inner, *choice->kernels));
  if (as_conv && (gathering <= scattering || is_batched(g))) return plain_conv(*as_conv);
  return is_batched(g) ? batched_input_gradient(request) : direct_input_gradient(request);
}

std::unique_ptr<FilterPlan> plan_filter_gradient(const ConvGeometry& g) {
  if (is_depthwise(g)) return depthwise_filter_gradient(g);
  const double plain = std::min(direct_cost(g, false), narrow_cost(g));
  if (const auto choice = choose_winograd({g}, Pass::filter_gradient, plain))
    return folded_filter_gradient(choice->fold, winograd_filter_gradient(choice->inner.g, *choice->kernels));
  if (is_narrow(g)) return narrow_filter_gradient(g);
  return is_batched(g) ? batched_filter_gradient(g) : direct_filter_gradient(g);
}

}  // namespace tarn::cpu
