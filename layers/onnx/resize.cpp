// Resize, and Upsample before it. Each axis is resampled by itself, from a table of sources and weights.

#include <cmath>
#include <numeric>

#include "autograd/ops/resample.hpp"
#include "layers/config/names.hpp"
#include "layers/onnx/node_call.hpp"

namespace tarn::onnx {
namespace {

constexpr double most_table_entries = 1 << 24;

struct ResizedAxis {
  int64_t given = 0;
  int64_t wanted = 0;
  double scale = 1;
  double first = 0;  ///< The region of interest, as shares of the axis.
  double last = 1;
};

class Resizer {
 public:
  /// Before operator set 11 there is one way, which puts the first pixels' corners together.
  explicit Resizer(NodeCall& node) {
    const bool is_early = node.version < 11;
    const std::string mode = node.text("mode", "nearest");
    filter_ =
        static_cast<Filter>(choice_of("mode", mode == "bilinear" ? "linear" : mode, {"nearest", "linear", "cubic"}));
    mapping_ = static_cast<Mapping>(
        choice_of("coordinate_transformation_mode",
                  node.text("coordinate_transformation_mode", is_early ? "asymmetric" : "half_pixel"),
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                   "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
    rounding_ = static_cast<Rounding>(choice_of("nearest_mode",
                                                node.text("nearest_mode", is_early ? "floor" : "round_prefer_floor"),
                                                {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
    cubic_a_ = node.number("cubic_coeff_a", cubic_a_);
    excludes_outside_ = node.flag("exclude_outside");
    antialiases_ = node.flag("antialias");
    outside_value_ = node.number("extrapolation_value", 0);
  }

  bool crops() const { return mapping_ == Mapping::tf_crop_and_resize; }

  Tensor along(const Tensor& x, int axis, const ResizedAxis& sizes) const {
    const double stretch = antialiases_ ? std::max(1 / sizes.scale, 1.0) : 1;
    const double reach = (filter_ == Filter::cubic ? 2 : 1) * stretch;
    if (!(static_cast<double>(sizes.wanted) * 2 * reach <= most_table_entries) || sizes.given == 0) {
      fail("an axis of {} cannot be resized to {}", sizes.given, sizes.wanted);
    }
    const int64_t taps = filter_ == Filter::nearest ? 1 : static_cast<int64_t>(std::ceil(2 * reach));
    const auto last = static_cast<double>(sizes.given - 1);
    ResampleTable table{sizes.wanted, taps};
    std::vector<bool> is_inside;
    for (int64_t i = 0; i < sizes.wanted; ++i) {
      const double center = source_of(static_cast<double>(i), sizes);
      if (!std::isfinite(center)) fail("the region of interest is not finite");
      is_inside.push_back(center >= 0 && center <= last);
      const double first = taps == 1 ? nearest_to(center) : std::floor(center - reach) + 1;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const double source = first + static_cast<double>(tap);
        const bool counts = !excludes_outside_ || (source >= 0 && source <= last);
        table.sources.push_back(static_cast<int64_t>(std::clamp(source, 0.0, last)));
        table.weights.push_back(
            taps == 1 ? 1 : static_cast<double>(counts) * weight_at(std::abs(source - center) / stretch));
      }
      const auto own = std::span(table.weights).last(taps);
      const double total = std::accumulate(own.begin(), own.end(), 0.0);
      for (double& weight : own) weight /= total == 0 ? 1 : total;
    }
    Tensor y = resample_axis(x, axis, table);
    if (!crops()) return y;
    const Shape column = join({sizes.wanted}, Integers(x.rank() - axis - 1, 1));
    return ops::where(Tensor(column, is_inside, x.device()), y, outside_value_);
  }

 private:
  enum class Filter { nearest, linear, cubic };
  enum class Mapping {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    tf_half_pixel_for_nn,
    tf_crop_and_resize
  };
  enum class Rounding { round_prefer_floor, round_prefer_ceil, floor, ceil };

  /// The place in the input of an output's center.
  double source_of(double place, const ResizedAxis& sizes) const {
    const auto given = static_cast<double>(sizes.given);
    const double exact_length = sizes.scale * given;
    const double half_pixel = (place + 0.5) / sizes.scale - 0.5;
    const bool is_single = sizes.wanted == 1;
    const double share = is_single ? 0 : place / (exact_length - 1);
    switch (mapping_) {
      case Mapping::half_pixel: return half_pixel;
      case Mapping::half_pixel_symmetric:
        return half_pixel + given / 2 * (1 - static_cast<double>(sizes.wanted) / exact_length);
      case Mapping::pytorch_half_pixel: return is_single ? -0.5 : half_pixel;
      case Mapping::align_corners: return share * (given - 1);
      case Mapping::asymmetric: return place / sizes.scale;
      case Mapping::tf_half_pixel_for_nn: return half_pixel + 0.5;
      case Mapping::tf_crop_and_resize:
        return (sizes.first + (is_single ? 0.5 : share) * (sizes.last - sizes.first)) * (given - 1);
    }
    fail_for_enumerator(mapping_);
  }

  double nearest_to(double center) const {
    // A place that is whole, or halfway, must not slip to a neighbour by the rounding of a scale such as 1/3.
    constexpr double slack = 1e-9;
    switch (rounding_) {
      case Rounding::round_prefer_floor: return std::ceil(center - 0.5 - slack);
      case Rounding::round_prefer_ceil: return std::floor(center + 0.5 + slack);
      case Rounding::floor: return std::floor(center + slack);
      case Rounding::ceil: return std::ceil(center - slack);
    }
    fail_for_enumerator(rounding_);
  }

  /// A triangle, or Keys's cubic.
  double weight_at(double distance) const {
    return filter_ == Filter::linear ? std::max(1 - distance, 0.0) : keys_cubic(distance, cubic_a_);
  }

  Filter filter_ = Filter::nearest;
  Mapping mapping_ = Mapping::half_pixel;
  Rounding rounding_ = Rounding::round_prefer_floor;
  double cubic_a_ = -0.75;
  bool excludes_outside_ = false;
  bool antialiases_ = false;
  double outside_value_ = 0;
};

int64_t whole_size(double size) {
  if (!(size >= 1 && size <= most_table_entries)) fail("an axis cannot be resized to {}", size);
  return static_cast<int64_t>(size);
}

/// From the scales or the sizes, whichever the node has.
std::vector<ResizedAxis> resized_axes(NodeCall& node, const Shape& input, const Integers& axes) {
  const size_t scales_input = node.version < 11 ? 1 : 2;
  const std::vector<double> scales =
      node.has(scales_input) ? node.numbers(scales_input) : node.attribute("scales", std::vector<double>());
  const std::vector<double> sizes = node.has(3) ? node.numbers(3) : std::vector<double>();
  const int policy = choice_of("keep_aspect_ratio_policy", node.text("keep_aspect_ratio_policy", "stretch"),
                               {"stretch", "not_larger", "not_smaller"});
  if ((sizes.empty() ? scales : sizes).size() != axes.size())
    fail("expected a scale or a size for each of {} axes", axes.size());
  std::vector<ResizedAxis> all;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto given = static_cast<double>(input[axes[i]]);
    // In float32, as runtimes multiply them, 10 times 0.7 is 7.
    const double wanted = sizes.empty() ? static_cast<float>(given * scales[i]) : sizes[i];
    all.push_back({input[axes[i]], whole_size(wanted), sizes.empty() ? scales[i] : wanted / given});
  }
  if (policy == 0 || sizes.empty()) return all;
  const auto [least, most] = std::ranges::minmax(all, {}, &ResizedAxis::scale);
  for (ResizedAxis& axis : all) {
    axis.scale = policy == 1 ? least.scale : most.scale;
    axis.wanted = whole_size(axis.scale * static_cast<double>(axis.given) + 0.5);
  }
  return all;
}

Tensor resized_by_node(NodeCall& node) {
  const Tensor x = node.tensor(0);
  Integers every_axis(x.rank());
  std::iota(every_axis.begin(), every_axis.end(), 0);
  const Integers axes = node.attribute("axes", every_axis);
  const Resizer resizer(node);
  std::vector<ResizedAxis> all = resized_axes(node, x.shape(), axes);
  const std::vector<double> region = resizer.crops() ? node.numbers(1) : std::vector<double>();
  if (resizer.crops() && region.size() != 2 * axes.size())
    fail("roi has {} numbers for {} axes", region.size(), axes.size());

  Tensor y = x;
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& sizes = all[i];
    if (resizer.crops()) std::tie(sizes.first, sizes.last) = std::pair(region[i], region[axes.size() + i]);
    if (sizes.scale != 1 || sizes.first != 0 || sizes.last != 1)
      y = resizer.along(y, node.work_along(y, axes[i]), sizes);
  }
  return y.dtype() == x.dtype() ? y : ops::round(y).to(x.dtype());
}

}  // namespace

void add_resize_operators(OperatorTable& table) {
  table["Resize"] = with_one_output(resized_by_node, 1);
  table["Upsample"] = table["Resize"];
}

}  // namespace tarn::onnx
