// Resizing along one axis, and reading an image at arbitrary positions.

#include "backends/cpu/kernels/resample.hpp"

#include <numeric>

#include "backends/cpu/kernels/fused_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/resample.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// y[o, j, :] = the sum over the taps of output j of weight * x[o, source, :].
void resample_rows(const TapTable& table, const float* x, float* y, int64_t input_size, int64_t inner, Share rows) {
  const int64_t outputs = std::ssize(table.starts) - 1;
  int64_t j = rows.begin % outputs;
  const float* slab = x + rows.begin / outputs * input_size * inner;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const std::span<const TapTable::Tap> taps(table.taps.data() + table.starts[j],
                                              table.taps.data() + table.starts[j + 1]);
    fill_vectors(y + row * inner, 0, inner, [&](int64_t i) {
      Vec sum = zero();
      for (const TapTable::Tap& tap : taps)
        sum = hn::MulAdd(load(slab + tap.source * inner + i), splat(tap.weight), sum);
      return sum;
    });
    if (++j < outputs) continue;
    j = 0;
    slab += input_size * inner;
  }
}

/// The two elements that a vector of positions reads along one axis, and their weights.
struct AxisTaps {
  float elements[2][lanes];
  float weights[2][lanes];
};

HWY_INLINE Vec clamped(Vec position, float size) {
  // NaN becomes 0, so that no read leaves the image. Its weight is NaN.
  return hn::Min(hn::IfThenElseZero(hn::Gt(position, zero()), position), splat(size - 1));
}

HWY_INLINE Vec moved_inside(Vec position, float size, ir::Fill fill) {
  const auto wrapped = [&](float period) {
    return hn::NegMulAdd(hn::Floor(position / splat(period)), splat(period), position);
  };
  switch (fill) {
    case ir::Fill::wrap: return clamped(wrapped(size), size);
    case ir::Fill::reflect: {
      const Vec phase = wrapped(2 * size);
      return clamped(hn::Min(phase, splat(2 * size - 1) - phase), size);
    }
    case ir::Fill::constant:
    case ir::Fill::nearest: break;
  }
  return clamped(position, size);
}

HWY_INLINE void find_taps(Vec position, int64_t size, const ir::Warp& warp, AxisTaps& taps) {
  const Vec first = hn::Floor(warp.is_bilinear ? position : position + splat(0.5F));
  for (int tap = 0; tap < (warp.is_bilinear ? 2 : 1); ++tap) {
    const Vec element = first + splat(static_cast<float>(tap));
    const Vec inside = moved_inside(element, static_cast<float>(size), warp.fill);
    Vec weight = splat(1);
    if (warp.is_bilinear) weight = tap == 0 ? first + splat(1) - position : position - first;
    if (warp.fill == ir::Fill::constant) weight = hn::IfThenElseZero(hn::Eq(inside, element), weight);
    store(inside, taps.elements[tap]);
    store(weight, taps.weights[tap]);
  }
}

/// Calls visit(output pixel, input pixels, their weights) for some pixels of one image, with `Taps` along each axis.
template <int Taps, class Visit>
HWY_INLINE void for_each_warped_pixel(const ir::Warp& warp, const WarpedImage& image, Share pixels,
                                      const Visit& visit) {
  for (int64_t first = pixels.begin; first < pixels.end; first += lanes) {
    AxisTaps down;
    AxisTaps across;
    find_taps(load(image.rows + first), image.height, warp, down);
    find_taps(load(image.columns + first), image.width, warp, across);
    int32_t sources[Taps * Taps][lanes];
    float weights[Taps * Taps][lanes];
    for (int tap = 0; tap < Taps * Taps; ++tap) {
      const IntVec row = hn::ConvertTo(Ints(), load(down.elements[tap / Taps]));
      store(hn::Mul(row, splat_int(image.width)) + hn::ConvertTo(Ints(), load(across.elements[tap % Taps])),
            sources[tap]);
      store(load(down.weights[tap / Taps]) * load(across.weights[tap % Taps]), weights[tap]);
    }
    for (int64_t lane = 0; lane < std::min(lanes, pixels.end - first); ++lane)
      visit(first + lane, &sources[0][lane], &weights[0][lane]);
  }
}

/// A pixel of up to four channels goes as one small vector. It spills into the next pixel, which is written later.
template <int Taps, class Tag>
HWY_INLINE void warp_with(Tag tag, const ir::Warp& warp, const WarpedImage& image, const float* x, float* y,
                          Share pixels) {
  constexpr int64_t step = hn::MaxLanes(Tag());
  const int64_t channels = image.channels;
  const auto fill = hn::Set(tag, static_cast<float>(warp.fill_value));
  for_each_warped_pixel<Taps>(
      warp, image,
      pixels, [&](int64_t pixel, const int32_t* sources, const float* weights) __attribute__((always_inline)) {
        for (int64_t c = 0; c < channels; c += step) {
          // Elements outside the image weigh nothing, so the sum is taken relative to the fill value.
          auto sum = fill;
#pragma GCC unroll 4
          for (int tap = 0; tap < Taps * Taps; ++tap)
            sum = hn::MulAdd(hn::LoadU(tag, x + sources[tap * lanes] * channels + c) - fill,
                             hn::Set(tag, weights[tap * lanes]), sum);
          const int64_t at = pixel * channels + c;
          if (HWY_LIKELY(at + step <= pixels.end * channels)) {
            hn::StoreU(sum, tag, y + at);
          } else {
            float last[step];
            hn::StoreU(sum, tag, last);
            std::copy(last, last + (pixels.end * channels - at), y + at);
          }
        }
      });
}

void warp_image(const ir::Warp& warp, const WarpedImage& image, const float* x, float* y, Share pixels) {
  const hn::CappedTag<float, 4> small;
  const bool is_narrow = image.channels < lanes;
  if (warp.is_bilinear && is_narrow) warp_with<2>(small, warp, image, x, y, pixels);
  if (warp.is_bilinear && !is_narrow) warp_with<2>(Floats(), warp, image, x, y, pixels);
  if (!warp.is_bilinear) warp_with<1>(small, warp, image, x, y, pixels);
}

template <int Taps>
HWY_INLINE void scatter_warped(const ir::Warp& warp, const WarpedImage& image, const float* dy, float* dx,
                               Share pixels) {
  const int64_t channels = image.channels;
  for_each_warped_pixel<Taps>(warp, image, pixels, [&](int64_t pixel, const int32_t* sources, const float* weights) {
    for (int tap = 0; tap < Taps * Taps; ++tap) {
      float* sums = dx + sources[tap * lanes] * channels;
      fill_vectors(sums, 0, channels, [&](int64_t c) {
        return hn::MulAdd(load(dy + pixel * channels + c), splat(weights[tap * lanes]), load(sums + c));
      });
    }
  });
}

void warp_image_gradient(const ir::Warp& warp, const WarpedImage& image, const float* dy, float* dx, Share pixels) {
  if (warp.is_bilinear) {
    scatter_warped<2>(warp, image, dy, dx, pixels);
  } else {
    scatter_warped<1>(warp, image, dy, dx, pixels);
  }
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(resample_rows);
HWY_EXPORT(warp_image);
HWY_EXPORT(warp_image_gradient);

namespace {

/// For each output, its taps. With `is_transposed`, for each input, the outputs that read it.
TapTable table_of(std::span<const In> in, bool is_transposed, int64_t outputs) {
  const In sources = in[ir::Resample::sources];
  const int64_t taps = sources.shape()[1];
  const auto owner = [&](int64_t i) { return is_transposed ? sources.as<int64_t>()[i] : i / taps; };
  TapTable table{ScratchVector<int64_t>(outputs + 1), ScratchVector<TapTable::Tap>(sources.size())};
  for (int64_t i = 0; i < std::ssize(table.taps); ++i) ++table.starts[owner(i) + 1];
  std::partial_sum(table.starts.begin(), table.starts.end(), table.starts.begin());
  ScratchVector<int64_t> next = table.starts;
  for (int64_t i = 0; i < std::ssize(table.taps); ++i)
    table.taps[next[owner(i)]++] = {is_transposed ? i / taps : sources.as<int64_t>()[i],
                                    in[ir::Resample::weights].as<float>()[i]};
  return table;
}

WarpedImage image_of(const Shape& images, std::span<const In> in, int64_t sample) {
  const int64_t first = sample * in[ir::Warp::rows].shape()[1];
  return {images[1], images[2], images[3], in[ir::Warp::rows].as<float>() + first,
          in[ir::Warp::columns].as<float>() + first};
}

/// Finding a pixel's taps costs about as much as touching this many floats.
constexpr int64_t warp_cost = 16;

}  // namespace

void run_fused(const ir::Resample& kind, std::span<const In> in, std::span<const Out> out) {
  const In x = in[ir::Resample::x];
  const Shape& shape = out[0].shape();
  const TapTable table = table_of(in, kind.is_transposed, shape[1]);
  parallel_for(shape[0] * shape[1], (1 + std::ssize(table.taps) / shape[1]) * (shape[2] + 4), [&](Share rows) {
    HWY_DYNAMIC_DISPATCH(resample_rows)(table, x.as<float>(), out[0].as<float>(), x.shape()[1], shape[2], rows);
  });
}

void run_fused(const ir::Warp& kind, std::span<const In> in, std::span<const Out> out) {
  const Shape& shape = in[ir::Warp::images].shape();
  const int64_t pixels = out[0].shape()[1];
  parallel_for(shape[0] * pixels, warp_cost + shape[3], [&](Share share) {
    for (int64_t sample = share.begin / pixels; sample * pixels < share.end; ++sample) {
      const Share own{std::max<int64_t>(share.begin - sample * pixels, 0),
                      std::min(share.end - sample * pixels, pixels)};
      HWY_DYNAMIC_DISPATCH(warp_image)
      (kind, image_of(shape, in, sample), in[ir::Warp::images].as<float>() + sample * shape[1] * shape[2] * shape[3],
       out[0].as<float>() + sample * pixels * shape[3], own);
    }
  });
}

void run_fused(const ir::WarpGradient& kind, std::span<const In> in, std::span<const Out> out) {
  const Shape& shape = out[0].shape();
  const In upstream = in[ir::WarpGradient::upstream];
  const int64_t pixels = upstream.shape()[1];
  const int64_t image_size = shape.size_of_axes(1, shape.rank());
  parallel_for(shape[0], pixels * (warp_cost + shape[3]), [&](Share share) {
    for (int64_t sample = share.begin; sample < share.end; ++sample) {
      float* dx = out[0].as<float>() + sample * image_size;
      std::fill_n(dx, image_size, 0.0F);
      HWY_DYNAMIC_DISPATCH(warp_image_gradient)
      (kind.warp, image_of(shape, in, sample), upstream.as<float>() + sample * pixels * shape[3], dx, {0, pixels});
    }
  });
}

}  // namespace tarn::cpu
#endif
