#include "framework/training/checkpoints/fingerprint.hpp"

#include <algorithm>

#include "autograd/core/recording_notes.hpp"
#include "autograd/ops/common.hpp"
#include "backends/support/fail.hpp"
#include "backends/support/files/checksum.hpp"

namespace tarn {
namespace {

constexpr int64_t most_fingerprinted_bytes = int64_t{1} << 30;
constexpr int64_t fingerprint_block_bytes = int64_t{1} << 20;
/// Enough that a random change to one sample in ten is all but sure to show.
constexpr int64_t samples_read_twice = 128;

Tensors arrays_in(const Examples& examples) {
  Tensors arrays = examples.x;
  arrays.insert(arrays.end(), examples.y.begin(), examples.y.end());
  arrays.insert(arrays.end(), examples.sample_weight.begin(), examples.sample_weight.end());
  return arrays;
}

/// The CRC-32 of each array's rows 0, `stride`, 2 * `stride` and so on below `end`, fetched `block` at a time.
std::vector<int64_t> checksums_of_rows(const Dataset& data, int64_t end, int64_t stride, int64_t block) {
  std::vector<int64_t> checksums;
  std::string bytes;
  for (int64_t row = 0; row < end;) {
    std::vector<int64_t> rows;
    for (; row < end && std::ssize(rows) < block; row += stride) rows.push_back(row);
    const Tensors arrays = arrays_in(data.get(rows));
    checksums.resize(arrays.size());
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i].size() == 0) continue;
      bytes.resize(arrays[i].size() * size_of(arrays[i].dtype()));
      arrays[i].read(arrays[i].dtype(), bytes.data());
      checksums[i] = crc32_of(bytes, checksums[i]);
    }
  }
  return checksums;
}

/// Null if two readings differ.
Config fingerprint_if_repeatable(const Dataset& data) {
  int64_t sample_bytes = 1;
  for (const Tensor& array : arrays_in(data.get(0, 1))) sample_bytes += array.size() * size_of(array.dtype());
  // A dataset of the user's own may pad each batch to its largest sample, or have samples that do not stack.
  const int64_t block = data.impl().is_in_memory() ? std::max<int64_t>(1, fingerprint_block_bytes / sample_bytes) : 1;
  const int64_t probed = std::min(data.size(), samples_read_twice);
  const std::vector<int64_t> first_reading = checksums_of_rows(data, probed, 1, block);
  if (checksums_of_rows(data, probed, 1, block) != first_reading) return {};

  const int64_t most_samples = std::max<int64_t>(1, most_fingerprinted_bytes / sample_bytes);
  const int64_t stride = (data.size() - 1) / most_samples + 1;
  std::string text;
  for (const int64_t checksum : checksums_of_rows(data, data.size(), stride, block)) {
    text += fmt::format("{:08x}", checksum);
  }
  return text;
}

}  // namespace

Config fingerprint_of(const Dataset& data) {
  // What a dataset draws while it is read here must not change the training.
  const RandomState earlier = random_state();
  const RecordingNotes notes;
  Config fingerprint = fingerprint_if_repeatable(data);
  if (notes.seeds_drawn > 0) set_random_state(earlier);
  return fingerprint;
}

}  // namespace tarn
