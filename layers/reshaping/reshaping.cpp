#include <tarn/layers/reshaping.hpp>

#include <algorithm>
#include <numeric>

#include "autograd/ops/resample.hpp"
#include "layers/base/builtin.hpp"

namespace tarn {
namespace {

class FlattenImpl final : public Builtin<FlattenOptions> {
  void describe(Fields& fields, Options& o) const override { fields("data_format", o.data_format); }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    const bool moves_channels = options_.data_format.channels_first() && x.rank() > 2;
    return view_as(moves_channels ? ops::move_axis(x, 1, -1) : x, {x.shape()[0], x.shape().from(1).size()});
  }
};

class ReshapeImpl final : public Builtin<ReshapeOptions> {
  void describe(Fields& fields, Options& o) const override { fields.required("target_shape", o.target_shape); }

  void validate() override {
    const std::vector<int64_t>& sizes = options_.target_shape;
    Shape(sizes).size();  // Refuses negative and overflowing sizes.
    if (std::count(sizes.begin(), sizes.end(), -1) > 1) fail("only one size of target_shape may be -1");
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    const int64_t given = x.shape().from(1).size();
    Shape sample = options_.target_shape;
    const int64_t free_axis = std::find(sample.begin(), sample.end(), -1) - sample.begin();
    if (free_axis < sample.rank() && given != unknown) {
      sample[free_axis] = given / std::max<int64_t>(sample.with(free_axis, 1).size(), 1);
    }
    if (!sizes_agree(sample.size(), given)) {
      fail("a sample of shape {} has {} elements, which do not fill target_shape {}", x.shape().from(1), given,
           to_config(options_.target_shape).dump());
    }
    return view_as(x, join({x.shape()[0]}, sample));
  }
};

class PermuteImpl final : public Builtin<PermuteOptions> {
  void describe(Fields& fields, Options& o) const override { fields.required("dims", o.dims); }

  void validate() override {
    std::vector<int64_t> all(options_.dims.size());
    std::iota(all.begin(), all.end(), 1);
    if (!std::is_permutation(all.begin(), all.end(), options_.dims.begin())) {
      fail("dims is {}; expected each axis from 1 to {} once", to_config(options_.dims).dump(), all.size());
    }
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    return ops::transpose(x, join({0}, options_.dims).sizes());
  }
};

/// Elements added to or cropped from each spatial axis. In 1D, Keras writes the one pair without a list around it.
template <class Options>
class PadOrCrop : public Builtin<Options> {
 protected:
  void describe_margins(Fields& fields, const char* key, Padding& margins) const {
    const int rank = this->spatial_rank();
    Config value = fields.is_reading() ? Config() : to_config(Padding(margins_));
    if (rank == 1 && value.is_list()) value = Config(value.items()[0]);
    fields(key, value);
    if (value.is_null()) return;
    const bool is_bare_pair = rank == 1 && value.is_list() && value.items().size() == 2;
    in_context(fmt::format("key '{}'", key),
               [&] { from_config(is_bare_pair ? Config::list({value}) : value, margins); });
  }

  void check_margins(const char* key, const Padding& margins) {
    if (margins.mode() != Padding::Mode::listed) {
      fail("{} must be a number, or one or a pair for each axis", key);
    }
    if (this->spatial_rank() == 1 && margins.listed_axes() == 2) {
      margins_ = {{margins.expanded(2, key)[0].before, margins.expanded(2, key)[1].before}};
    } else {
      margins_ = margins.expanded(this->spatial_rank(), key);
    }
  }

  /// One pair for every axis of x.
  std::vector<Margins> margins_for(const Tensor& x) const {
    this->expect_spatial(x.shape());
    std::vector<Margins> all(x.rank());
    std::copy(margins_.begin(), margins_.end(), all.begin() + (this->options_.data_format.channels_first() ? 2 : 1));
    return all;
  }

 private:
  std::vector<Margins> margins_;
};

class ZeroPaddingImpl final : public PadOrCrop<ZeroPaddingOptions> {
  void describe(Fields& fields, Options& o) const override {
    describe_margins(fields, "padding", o.padding);
    fields.rare("data_format", o.data_format, "channels_last");
  }
  void validate() override { check_margins("padding", options_.padding); }
  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override { return ops::pad(x, margins_for(x)); }
};

class CroppingImpl final : public PadOrCrop<CroppingOptions> {
  void describe(Fields& fields, Options& o) const override {
    describe_margins(fields, "cropping", o.cropping);
    describe_format(fields, o.data_format, spatial_rank());
  }

  void validate() override {
    if (options_.cropping.mode() == Padding::Mode::valid) options_.cropping = spatial_rank() == 2 ? 0 : 1;
    check_margins("cropping", options_.cropping);
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    std::vector<Slice> ranges;
    for (const Margins& crop : margins_for(x)) {
      const int64_t size = x.shape()[std::ssize(ranges)];
      if (size != unknown && crop != Margins() && checked_add(crop.before, crop.after) >= size) {
        fail("cropping [{}, {}] leaves nothing of axis {} in shape {}", crop.before, crop.after, ranges.size(),
             x.shape());
      }
      ranges.push_back({crop.before, size - crop.after});
    }
    return ops::slice(x, ranges);
  }
};

class UpSamplingImpl final : public Builtin<UpSamplingOptions> {
  void describe(Fields& fields, Options& o) const override {
    if (spatial_rank() == 1 && !fields.is_reading()) o.size = o.size.values()[0];
    fields("size", o.size);
    describe_format(fields, o.data_format, spatial_rank());
    if (spatial_rank() == 2) {
      fields("interpolation", o.interpolation);
    } else {
      fields.extension("interpolation", o.interpolation, "nearest");
    }
  }

  void validate() override {
    factors_ = options_.size.positive(spatial_rank(), "size");
    interpolation_ = interpolation_named(options_.interpolation);
  }

  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    expect_spatial(input.shape());
    Tensor x = input.to(dtype());
    int axis = options_.data_format.channels_first() ? 2 : 1;
    for (const int64_t factor : factors_) {
      x = resize_axis(x, axis, multiply_sizes(x.shape()[axis], factor), interpolation_, false);
      ++axis;
    }
    return x;
  }

  std::vector<int64_t> factors_;
  Interpolation interpolation_ = Interpolation::nearest;
};

}  // namespace

void add_reshaping_layers(LayerTable& table) {
  add_builtin<FlattenImpl>(table, "Flatten");
  add_builtin<ReshapeImpl>(table, "Reshape");
  add_builtin<PermuteImpl>(table, "Permute");
  add_ranks<ZeroPaddingImpl>(table, "ZeroPadding{}D", {1, 2, 3});
  add_ranks<CroppingImpl>(table, "Cropping{}D", {1, 2, 3});
  add_ranks<UpSamplingImpl>(table, "UpSampling{}D", {1, 2, 3});
}

}  // namespace tarn
