// From a sound file to a model's input.
#pragma once

#include <tarn/dataset.hpp>

namespace tarn {

struct LoadedSound {
  Tensor values;  ///< float32 (samples), on the host.
  int64_t sample_rate = 0;
  bool was_cut = false;
};

void check_sound_options(const SoundOptions& options);
/// Errors name the file.
LoadedSound read_sound(const std::string& path, const SoundOptions& options);

/// From a file's first 12 bytes or more.
bool starts_like_sound(std::string_view start);

/// The mean of a file's channels.
struct MonoSound {
  std::vector<float> samples;
  int64_t sample_rate = 0;
};

/// The most samples of a sound, before and after resampling: over an hour and a half at 44.1 kHz.
inline constexpr int64_t most_sound_samples = int64_t{1} << 28;

/// These two are all that needs libsndfile and libsoxr. With a length in `options`, decoding stops soon after it.
MonoSound decode_sound(const std::string& path, const SoundOptions& options);
std::vector<float> resampled(const MonoSound& sound, int64_t sample_rate);

}  // namespace tarn
