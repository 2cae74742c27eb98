#include <tarn/layers/audio.hpp>

#include <bit>
#include <cmath>
#include <numbers>

#include "autograd/ops/collectives.hpp"
#include "autograd/ops/resample.hpp"
#include "backends/core/communicator.hpp"
#include "layers/audio/fourier.hpp"
#include "layers/base/builtin.hpp"

namespace tarn {
namespace {

/// For an option whose default is not null, and whose null means none.
void describe_nullable(Fields& fields, std::string_view key, std::optional<std::string>& value) {
  if (fields.is_reading() && fields.config().contains(key)) value.reset();
  fields(key, value);
}

double mel_of(double hertz) {
  constexpr double break_hertz = 700;
  constexpr double mels_per_log = 1127;
  return mels_per_log * std::log1p(hertz / break_hertz);
}

/// Each rank puts its own largest element in its own place of a vector, and the sum of those vectors holds them all.
Tensor largest_of_batch(const Tensor& x, const BatchShard& shard) {
  Tensor own = ops::max(x);
  if (!shard.is_distributed()) return own;
  const Tensor ranks = ops::arange(shard.ranks()->size(), DType::int64, x.device());
  const Tensor place = ops::equal(ranks, shard.ranks()->rank()).to(x.dtype());
  const Tensor gathered = ops::all_reduce(ops::stack({place * own, place}), shard);
  const Tensor has_samples = ops::greater(gathered[1], 0);
  return ops::max(ops::where(has_samples, gathered[0], std::numeric_limits<float>::lowest()));
}

class MelSpectrogramImpl final : public Builtin<MelSpectrogramOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("fft_length", o.fft_length);
    fields("sequence_stride", o.sequence_stride);
    fields("sequence_length", o.sequence_length);
    describe_nullable(fields, "window", o.window);
    fields("sampling_rate", o.sampling_rate);
    fields("num_mel_bins", o.num_mel_bins);
    fields("min_freq", o.min_freq);
    fields("max_freq", o.max_freq);
    fields("power_to_db", o.power_to_db);
    fields("top_db", o.top_db);
    fields("mag_exp", o.mag_exp);
    fields("min_power", o.min_power);
    fields("ref_power", o.ref_power);
  }

  void validate() override {
    const Options& o = options_;
    const int64_t length = o.sequence_length.value_or(o.fft_length);
    expect_within("fft_length", static_cast<double>(o.fft_length), 2, longest_transform);
    expect_within("sequence_length", static_cast<double>(length), 1, static_cast<double>(o.fft_length));
    expect_within("num_mel_bins", static_cast<double>(o.num_mel_bins), 1, longest_transform);
    expect_positive("sequence_stride", o.sequence_stride);
    max_freq_ = o.max_freq.value_or(std::floor(o.sampling_rate / 2));
    if (!(o.sampling_rate > 0 && o.min_freq >= 0 && o.min_freq < max_freq_)) {
      fail("expected a sampling_rate above 0, and min_freq from 0 to below max_freq; got {}, {} and {}",
           o.sampling_rate, o.min_freq, max_freq_);
    }
    if (!(o.min_power > 0)) fail("min_power must be above 0, got {}", o.min_power);
    // Without a window, Keras takes the whole frame.
    window_ = window_named(o.window, o.window ? length : o.fft_length, true);
  }

  bool mixes_samples(bool /*training*/) const override { return options_.power_to_db; }

  /// (frequencies, mel bins): triangles that are evenly spaced in mels.
  Tensor mel_filters() const {
    const Options& o = options_;
    const int64_t frequencies = o.fft_length / 2 + 1;
    const double spacing = (mel_of(max_freq_) - mel_of(o.min_freq)) / static_cast<double>(o.num_mel_bins + 1);
    std::vector<double> weights(frequencies * o.num_mel_bins);
    for (int64_t frequency = 1; frequency < frequencies; ++frequency) {
      const double hertz = o.sampling_rate / 2 * static_cast<double>(frequency) / static_cast<double>(frequencies - 1);
      const double place = (mel_of(hertz) - mel_of(o.min_freq)) / spacing - 1;  // In bins.
      for (int64_t bin = 0; bin < o.num_mel_bins; ++bin) {
        weights[frequency * o.num_mel_bins + bin] = std::max(0.0, 1 - std::abs(place - static_cast<double>(bin)));
      }
    }
    return Tensor({frequencies, o.num_mel_bins}, weights, Device::host());
  }

  /// The sound with half a transform mirrored at each end, less what lies outside every frame's window.
  Tensor centered(const Tensor& x) const {
    const int64_t samples = x.shape()[-1];
    if (samples == unknown) return x;
    if (samples < 2) fail("the input has shape {}; expected at least 2 samples along its last axis", x.shape());
    const int64_t half = options_.fft_length / 2;
    const int64_t unused = options_.fft_length - std::ssize(window_);
    std::vector<int64_t> sources;
    for (int64_t i = unused / 2 - half; i < samples + half - (unused - unused / 2); ++i) {
      sources.push_back(mirrored_place(i, samples));
    }
    return ops::take(x, Tensor({std::ssize(sources)}, sources, x.device()), -1);
  }

  Tensor forward(const Tensor& input, const CallOptions& call) const override {
    const Options& o = options_;
    if (input.rank() < 2) fail("the input has shape {}; expected (batch, samples)", input.shape());
    const Tensor sound = ops::expand_dims(centered(input.to(dtype())), -1);
    const auto squared_part = [&](ComplexPart part) {
      const Tensor kernel = fourier_kernel(window_, o.fft_length, part, dtype()).to(sound.device());
      return ops::square(ops::conv(sound, kernel, {.strides = o.sequence_stride}));
    };
    Tensor power = squared_part(ComplexPart::real) + squared_part(ComplexPart::imaginary);
    // The root of 0 has no gradient.
    if (o.mag_exp != 2) power = ops::power(ops::maximum(power, std::numeric_limits<float>::min()), o.mag_exp / 2);
    Tensor mels = ops::matmul(power, mel_filters().to(dtype()).to(sound.device()));
    if (o.power_to_db && mels.size() != 0) {
      constexpr double decibels_per_log = 10 / std::numbers::ln10;
      mels = decibels_per_log *
             (ops::log(ops::maximum(mels, o.min_power)) - std::log(std::max(std::abs(o.ref_power), o.min_power)));
      const BatchShard shard = call.shard.is_distributed() ? call.shard : InheritedShard::current();
      mels = ops::maximum(mels, largest_of_batch(mels, shard) - o.top_db);
    }
    return ops::move_axis(mels, -1, -2);
  }

  double max_freq_ = 0;
  std::vector<double> window_;
};

/// atan2(y, x), to within 2e-7. Two halvings bring the angle of the first octant below pi / 16, where a short series
/// serves.
Tensor angle_of(const Tensor& y, const Tensor& x) {
  constexpr int halvings = 2;
  constexpr double pi = std::numbers::pi;
  const Tensor larger = ops::maximum(ops::abs(x), ops::abs(y));
  Tensor tangent = ops::minimum(ops::abs(x), ops::abs(y)) / ops::where(ops::equal(larger, 0), 1, larger);
  for (int i = 0; i < halvings; ++i) tangent = tangent / (1 + ops::sqrt(1 + ops::square(tangent)));
  const Tensor square = ops::square(tangent);
  Tensor angle =
      (1 << halvings) * tangent * (1 - square * (1.0 / 3 - square * (1.0 / 5 - square * (1.0 / 7 - square / 9))));
  angle = ops::where(ops::greater(ops::abs(y), ops::abs(x)), pi / 2 - angle, angle);
  angle = ops::where(ops::less(x, 0), pi - angle, angle);
  return ops::where(ops::less(y, 0), -angle, angle);
}

class STFTSpectrogramImpl final : public Builtin<STFTSpectrogramOptions> {
  enum class Mode { log, magnitude, psd, real, imag, angle, stft };

  void describe(Fields& fields, Options& o) const override {
    fields("mode", o.mode);
    fields("frame_length", o.frame_length);
    fields("frame_step", o.frame_step);
    fields("fft_length", o.fft_length);
    describe_nullable(fields, "window", o.window);
    fields("periodic", o.periodic);
    describe_nullable(fields, "scaling", o.scaling);
    fields("padding", o.padding);
    fields("expand_dims", o.expand_dims);
    fields("data_format", o.data_format);
  }

  void validate() override {
    const Options& o = options_;
    mode_ = static_cast<Mode>(choice_of("mode", o.mode, {"log", "magnitude", "psd", "real", "imag", "angle", "stft"}));
    expect_within("frame_length", static_cast<double>(o.frame_length), 2, longest_transform);
    step_ = o.frame_step.value_or(o.frame_length / 2);
    expect_within("frame_step", static_cast<double>(step_), 1, static_cast<double>(o.frame_length));
    const int64_t length =
        o.fft_length.value_or(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(o.frame_length))));
    expect_within("fft_length", static_cast<double>(length), static_cast<double>(o.frame_length), longest_transform);
    even_length_ = length - length % 2;  // Keras takes the length from the number of frequencies.
    if (o.padding.mode() != Padding::Mode::valid && o.padding.mode() != Padding::Mode::same)
      fail("padding must be 'valid' or 'same'");

    window_ = window_named(o.window, o.frame_length, o.periodic);
    if (!o.scaling) return;
    const bool is_density = choice_of("scaling", *o.scaling, {"density", "spectrum"}) == 0;
    double total = 0;
    for (const double value : window_) total += is_density ? value * value : std::abs(value);
    if (!o.window) return;
    for (double& value : window_) value /= is_density ? std::sqrt(total) : total;
  }

  void build(const Specs& /*inputs*/) override {
    const auto add_kernel = [&](const char* name, ComplexPart part) {
      const auto values = [window = window_, length = even_length_, part](const Shape& /*shape*/, int64_t /*seed*/) {
        return fourier_kernel(window, length, part, DType::float64);
      };
      return add_weight({name, {options_.frame_length, 1, even_length_ / 2 + 1}, Initializer::of_function(values)});
    };
    if (mode_ != Mode::imag) real_kernel_ = add_kernel("real_kernel", ComplexPart::real);
    if (mode_ != Mode::real) imaginary_kernel_ = add_kernel("imag_kernel", ComplexPart::imaginary);
  }

  /// From (batch, channels, samples, 1) to (batch, channels, frames, frequencies).
  Tensor spectrum(const Tensor& sound) const {
    constexpr double least_value = 1e-7;
    const auto part = [&](const Variable& kernel) {
      return ops::conv(sound, kernel, {.strides = step_, .padding = options_.padding});
    };
    const auto power = [&] { return ops::square(part(real_kernel_)) + ops::square(part(imaginary_kernel_)); };
    switch (mode_) {
      case Mode::real: return part(real_kernel_);
      case Mode::imag: return part(imaginary_kernel_);
      case Mode::angle: return angle_of(part(imaginary_kernel_), part(real_kernel_));
      case Mode::stft: return ops::concatenate({part(real_kernel_), part(imaginary_kernel_)}, -1);
      case Mode::magnitude: return ops::sqrt(ops::maximum(power(), least_value));
      case Mode::log: return 0.5 * ops::log(ops::maximum(power(), least_value));
      case Mode::psd: {
        // Each inner frequency also stands for its negative.
        const Tensor inner = ops::ones({even_length_ / 2 - 1}, dtype(), sound.device());
        return power() * (1 + ops::pad(inner, {{1, 1}}));
      }
    }
    fail_for_enumerator(mode_);
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    if (x.rank() != 3)
      fail("the input has shape {}; expected 3 axes: the batch, the samples and the channels", x.shape());
    const bool is_first = options_.data_format.channels_first();
    const Tensor y = spectrum(ops::expand_dims((is_first ? x : ops::move_axis(x, 2, 1)).to(dtype()), -1));
    if (options_.expand_dims) return is_first ? y : ops::move_axis(y, 1, -1);
    const Shape& sizes = y.shape();
    const Tensor joined = view_as(ops::move_axis(y, 1, 2), {sizes[0], sizes[2], multiply_sizes(sizes[1], sizes[3])});
    return is_first ? ops::move_axis(joined, 2, 1) : joined;
  }

  Mode mode_ = Mode::log;
  int64_t step_ = 0;
  int64_t even_length_ = 0;
  std::vector<double> window_;
  Variable real_kernel_;
  Variable imaginary_kernel_;
};

}  // namespace

void add_spectrogram_layers(LayerTable& table) {
  add_builtin<MelSpectrogramImpl>(table, "MelSpectrogram");
  add_builtin<STFTSpectrogramImpl>(table, "STFTSpectrogram");
}

}  // namespace tarn
