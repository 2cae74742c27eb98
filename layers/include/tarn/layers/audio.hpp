// Spectrograms. A `window` is "hann", "hamming", "blackman", "bartlett" or "boxcar"; without one, frames stay as they
// are.
#pragma once

#include <tarn/layer.hpp>

namespace tarn {

struct MelSpectrogramOptions {
  int64_t fft_length = 2048;
  int64_t sequence_stride = 512;
  std::optional<int64_t> sequence_length{};  ///< The window's. By default `fft_length`.
  std::optional<std::string> window = "hann";
  double sampling_rate = 16000;
  int64_t num_mel_bins = 128;
  double min_freq = 20;
  std::optional<double> max_freq{};  ///< By default half the sampling rate.
  bool power_to_db = true;
  double top_db = 80;
  double mag_exp = 2;
  double min_power = 1e-10;
  double ref_power = 1;
  std::string name{};
};

/// From (batch, samples) to (batch, num_mel_bins, frames). Frames are centered, on a sound that is mirrored at its
/// ends. As in Keras, decibels are raised to `top_db` below the largest of the whole batch, so a quiet sound's result
/// depends on the others in its batch.
///
///     MelSpectrogram({.fft_length = 512, .sequence_stride = 160, .num_mel_bins = 40})
using MelSpectrogram = BuiltinLayer<"MelSpectrogram", MelSpectrogramOptions>;

struct STFTSpectrogramOptions {
  std::string mode =
      "log";  ///< Or "magnitude", "psd", "real", "imag", "angle", or "stft" for the real and then the imaginary parts.
  int64_t frame_length = 256;
  std::optional<int64_t> frame_step{};  ///< By default half a frame.
  std::optional<int64_t> fft_length{};  ///< By default the first power of two that holds a frame.
  std::optional<std::string> window = "hann";
  bool periodic = false;
  std::optional<std::string> scaling = "density";  ///< Or "spectrum", or none.
  Padding padding{};
  bool expand_dims = false;  ///< Keeps frequencies and channels as two axes.
  DataFormat data_format{};
  std::string name{};
};

/// From (batch, samples, channels) to (batch, frames, channels * frequencies). The transform's kernels are weights,
/// which train unless the layer is frozen.
///
///     STFTSpectrogram({.frame_length = 400, .frame_step = 160})
using STFTSpectrogram = BuiltinLayer<"STFTSpectrogram", STFTSpectrogramOptions>;

}  // namespace tarn
