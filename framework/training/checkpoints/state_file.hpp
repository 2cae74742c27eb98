// The format of a checkpoint: "TARNCKPT", the length of a JSON header in 8 bytes, the header, each tensor's elements,
// and the CRC-32 of all that in 4 bytes. Numbers are little-endian.
#pragma once

#include <tarn/config.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

class StateWriter {
 public:
  /// Appends the elements, and gives the types and shapes for the header.
  Config add(const Tensors& tensors);
  /// The whole file. The header gets the format's version and the state of `set_random_seed` besides.
  std::string finish(const Config& header) const;

 private:
  std::string elements_;
};

class StateReader {
 public:
  /// Fails unless `bytes` are whole and in a known format. They must outlive the reader.
  explicit StateReader(std::string_view bytes);

  const Config& header() const { return header_; }
  /// The next tensors, from what `StateWriter::add` gave for them.
  Tensors take(const Config& specs);
  void restore_random_state() const;

 private:
  Config header_;
  std::string_view elements_;
  int64_t random_seed_ = 0;
  int64_t random_draws_ = 0;
};

/// Fails if the bytes are cut off, damaged or no checkpoint at all.
void check_state_is_whole(std::string_view bytes);

/// Fails with the first difference, unless `saved` has the same value for each key of `own`.
void check_identity(const Config& saved, const Config& own);

}  // namespace tarn
