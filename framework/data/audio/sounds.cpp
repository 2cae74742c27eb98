#include "framework/data/audio/sounds.hpp"

#include <tarn/tasks.hpp>

#include <cmath>

#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"

namespace tarn {
namespace {

/// Only a file of floats can exceed 1, and it may then have any scale.
void scale_to_unit_range(std::vector<float>& samples) {
  float peak = 1;
  for (const float sample : samples) {
    if (!std::isfinite(sample)) fail("the sound holds NaN or an infinity");
    peak = std::max(peak, std::abs(sample));
  }
  for (float& sample : samples) sample /= peak;
}

}  // namespace

bool starts_like_sound(std::string_view start) {
  return start.starts_with("fLaC") || start.starts_with("OggS") || start.find("WAVE") == 8;
}

void check_sound_options(const SoundOptions& options) {
  constexpr int64_t highest_rate = 1'000'000;
  if (options.sample_rate < 0 || options.sample_rate > highest_rate) {
    fail("a sound's sample rate must be from 0 to {}, got {}", highest_rate, options.sample_rate);
  }
  if (options.length < 0 || options.length > most_sound_samples) {
    fail("a sound's length must be from 0 to {} samples, got {}", most_sound_samples, options.length);
  }
}

LoadedSound read_sound(const std::string& path, const SoundOptions& options) {
  return in_context(path, [&] {
    if (read_start(path, 1).empty()) fail("the file is empty");
    MonoSound sound = decode_sound(path, options);
    if (sound.samples.empty()) fail("the sound has no samples");
    scale_to_unit_range(sound.samples);
    const int64_t rate = options.sample_rate > 0 ? options.sample_rate : sound.sample_rate;
    std::vector<float> samples = rate == sound.sample_rate ? std::move(sound.samples) : resampled(sound, rate);
    const bool is_cut = options.length > 0 && std::ssize(samples) > options.length;
    if (options.length > 0) samples.resize(options.length);
    // A resampling filter overshoots at sharp edges.
    for (float& sample : samples) sample = std::clamp(sample, -1.0F, 1.0F);
    return LoadedSound{Tensor({std::ssize(samples)}, samples, Device::host()), rate, is_cut};
  });
}

Tensor load_sound(const std::string& path, const SoundOptions& options) {
  check_sound_options(options);
  return read_sound(path, options).values.to(Device());
}

}  // namespace tarn
