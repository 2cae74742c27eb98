#include <tarn/layers/preprocessing.hpp>

#include "autograd/ops/resample.hpp"
#include "layers/base/builtin.hpp"

namespace tarn {
namespace {

class ResizingImpl final : public Builtin<ResizingOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("height", o.height);
    fields.required("width", o.width);
    fields("interpolation", o.interpolation);
    fields("crop_to_aspect_ratio", o.crop_to_aspect_ratio);
    fields.rare("pad_to_aspect_ratio", o.pad_to_aspect_ratio, false);
    fields.unsupported("fill_mode", "constant");
    fields.rare("fill_value", o.fill_value, 0);
    fields.rare("antialias", o.antialias, false);
    fields("data_format", o.data_format);
  }

  void validate() override {
    expect_positive("height", options_.height);
    expect_positive("width", options_.width);
    interpolation_ = interpolation_named(options_.interpolation);
    if (options_.crop_to_aspect_ratio && options_.pad_to_aspect_ratio) {
      fail("only one of crop_to_aspect_ratio and pad_to_aspect_ratio may be set");
    }
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    const Options& o = options_;
    Images images(x.to(dtype()), o.data_format);
    if (o.crop_to_aspect_ratio) images = images.cropped_to_ratio(o.height, o.width);
    if (o.pad_to_aspect_ratio) images = images.padded_to_ratio(o.height, o.width, o.fill_value);
    return images.resized(o.height, o.width, interpolation_, o.antialias);
  }

  Interpolation interpolation_ = Interpolation::bilinear;
};

class CenterCropImpl final : public Builtin<CenterCropOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("height", o.height);
    fields.required("width", o.width);
    fields("data_format", o.data_format);
  }

  void validate() override {
    expect_positive("height", options_.height);
    expect_positive("width", options_.width);
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    const Options& o = options_;
    const Images images(x.to(dtype()), o.data_format);
    if (images.height() >= o.height && images.width() >= o.width) {
      return images.central_window(o.height, o.width).values;
    }
    return images.cropped_to_ratio(o.height, o.width).resized(o.height, o.width);
  }
};

}  // namespace

void add_resizing_layers(LayerTable& table) {
  add_builtin<ResizingImpl>(table, "Resizing");
  add_builtin<CenterCropImpl>(table, "CenterCrop");
}

}  // namespace tarn
