#pragma once

// The options that convolution and pooling share.

#include <tarn/dtype.hpp>

#include <initializer_list>
#include <limits>
#include <string>
#include <vector>

namespace tarn {

/// In an `output_size`, leaves that axis as it is. JSON writes it as null.
inline constexpr int64_t keep_size = std::numeric_limits<int64_t>::min();

/// One integer for every axis, as in `3`, or one per axis, as in `{3, 5}`. Empty means "not given".
class Sizes {
 public:
  Sizes() = default;
  Sizes(std::integral auto size) : values_{static_cast<int64_t>(size)} {}
  Sizes(std::initializer_list<int64_t> sizes) : values_(sizes), per_axis_(true) {}
  Sizes(std::vector<int64_t> sizes) : values_(std::move(sizes)), per_axis_(true) {}

  bool empty() const { return values_.empty(); }
  /// The number of axes that were listed; 0 for a single integer.
  int listed_axes() const { return per_axis_ ? static_cast<int>(values_.size()) : 0; }
  const std::vector<int64_t>& values() const { return values_; }
  /// One size for each of `rank` axes, each at least 1. Errors speak of `key`.
  std::vector<int64_t> positive(int rank, std::string_view key) const;
  /// The same without the lower bound.
  std::vector<int64_t> expanded(int rank, std::string_view key) const;

 private:
  std::vector<int64_t> values_;
  bool per_axis_ = false;
};

/// The padding of one axis: the elements added before and after it.
struct Margins {
  int64_t before = 0;
  int64_t after = 0;

  friend bool operator==(const Margins&, const Margins&) = default;
};

/// How the spatial axes are padded:
///
///     "valid"           not at all, which is the default
///     "same"            so that the output size is ceil(input size / stride); an odd element goes after
///     "causal"          only before, so that no output reads a later input
///     1                 on both sides of every axis
///     {1, 2}            on both sides of each axis
///     {{0, 1}, {2, 3}}  before and after each axis
class Padding {
 public:
  enum class Mode { valid, same, causal, listed };

  Padding() = default;
  Padding(const std::string& name);
  Padding(const char* name) : Padding(std::string(name)) {}
  Padding(std::integral auto elements)
      : mode_(Mode::listed), margins_{{static_cast<int64_t>(elements), static_cast<int64_t>(elements)}} {}
  Padding(std::initializer_list<int64_t> elements);
  Padding(std::initializer_list<Margins> margins) : Padding(std::vector<Margins>(margins)) {}
  Padding(std::vector<Margins> margins) : mode_(Mode::listed), margins_(std::move(margins)), per_axis_(true) {}

  Mode mode() const { return mode_; }
  /// The number of axes that were listed; 0 for a name or a single integer.
  int listed_axes() const { return per_axis_ ? static_cast<int>(margins_.size()) : 0; }
  /// The listed margins for each of `rank` axes; zeros for a named mode. Errors speak of `key`.
  std::vector<Margins> expanded(int rank, std::string_view key = "padding") const;

 private:
  Mode mode_ = Mode::valid;
  std::vector<Margins> margins_;
  bool per_axis_ = false;
};

/// "channels_last", the default, is (batch, spatial axes..., channels). "channels_first" is (batch, channels, spatial
/// axes...).
class DataFormat {
 public:
  DataFormat() = default;
  DataFormat(const std::string& name);
  DataFormat(const char* name) : DataFormat(std::string(name)) {}

  bool channels_first() const { return channels_first_; }
  std::string name() const { return channels_first_ ? "channels_first" : "channels_last"; }

 private:
  bool channels_first_ = false;
};

}  // namespace tarn
