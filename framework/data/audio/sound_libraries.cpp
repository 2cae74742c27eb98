#include <sndfile.h>
#include <soxr.h>

#include <mutex>
#include <numeric>

#include "backends/support/arithmetic.hpp"
#include "framework/data/audio/sounds.hpp"

namespace tarn {
namespace {

using SoundFile = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

SoundFile open_sound_file(const std::string& path, SF_INFO& info) {
  // libsndfile keeps the reason for a failed opening in one variable for all threads.
  static std::mutex opening;
  const std::lock_guard lock(opening);
  SoundFile file(sf_open(path.c_str(), SFM_READ, &info), sf_close);
  if (!file) fail("the file is no WAV, FLAC or Ogg sound that can be read: {}", sf_strerror(nullptr));
  return file;
}

/// A tenth of a second more than the options keep, which is far more than the resampling filter reaches.
int64_t frames_needed(const SF_INFO& info, const SoundOptions& options) {
  if (options.length == 0) return info.frames;
  const int64_t rate = options.sample_rate > 0 ? options.sample_rate : info.samplerate;
  return std::min<int64_t>(info.frames, ceil_divide(options.length * info.samplerate, rate) + info.samplerate / 10 + 1);
}

}  // namespace

MonoSound decode_sound(const std::string& path, const SoundOptions& options) {
  constexpr int64_t block_frames = 4096;
  SF_INFO info{};
  const SoundFile file = open_sound_file(path, info);
  if (info.frames == SF_COUNT_MAX) fail("the sound has no end, so the file is cut off");
  const int64_t frames = frames_needed(info, options);
  if (frames > most_sound_samples) fail("the sound has {} samples; the limit is {}", frames, most_sound_samples);
  MonoSound sound{{}, info.samplerate};
  std::vector<float> block(block_frames * info.channels);
  while (std::ssize(sound.samples) < frames) {
    const int64_t count =
        sf_readf_float(file.get(), block.data(), std::min(block_frames, frames - std::ssize(sound.samples)));
    if (count <= 0 || sf_error(file.get()) != SF_ERR_NO_ERROR) {
      fail("the sound is damaged or cut off after {} of its {} samples", sound.samples.size(), info.frames);
    }
    for (auto frame = block.begin(); frame != block.begin() + count * info.channels; frame += info.channels) {
      sound.samples.push_back(std::accumulate(frame, frame + info.channels, 0.0F) / static_cast<float>(info.channels));
    }
  }
  return sound;
}

std::vector<float> resampled(const MonoSound& sound, int64_t sample_rate) {
  const int64_t count = ceil_divide(std::ssize(sound.samples) * sample_rate, sound.sample_rate);
  if (count > most_sound_samples) fail("the sound would have {} samples; the limit is {}", count, most_sound_samples);
  std::vector<float> samples(count);
  // soxr notes the processor's features in variables that all threads share.
  static std::mutex resampling;
  const std::lock_guard lock(resampling);
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  const soxr_error_t error =
      soxr_oneshot(static_cast<double>(sound.sample_rate), static_cast<double>(sample_rate), 1, sound.samples.data(),
                   sound.samples.size(), nullptr, samples.data(), samples.size(), nullptr, nullptr, &quality, nullptr);
  if (error != nullptr) fail("the sound cannot be resampled: {}", error);
  return samples;
}

}  // namespace tarn
