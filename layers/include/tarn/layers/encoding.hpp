// Layers that turn numbers into categories. An `output_mode` is one of:
//
//   "int"        each element's category
//   "one_hot"    a new last axis of categories, which replaces a last axis of size 1
//   "multi_hot"  1 for each category that occurs along axis 1, which it replaces by a last axis of categories
//   "count"      likewise, how often it occurs
#pragma once

#include <tarn/layer.hpp>

namespace tarn {

struct CategoryEncodingOptions {
  int64_t num_tokens = 0;
  std::string output_mode = "multi_hot";  ///< Not "int".
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<CategoryEncodingOptions> =
    std::tuple(&CategoryEncodingOptions::num_tokens, &CategoryEncodingOptions::output_mode);

/// Encodes integers from 0 to `num_tokens` - 1. Any other is an error.
///
///     CategoryEncoding(4, "one_hot")
using CategoryEncoding = BuiltinLayer<"CategoryEncoding", CategoryEncodingOptions>;

struct DiscretizationOptions {
  std::vector<double> bin_boundaries{};  ///< In rising order.
  std::string output_mode = "int";
  std::string name{};
};

/// An element's category is the number of boundaries that are at most as large as it.
///
///     Discretization({.bin_boundaries = {18, 40, 65}, .output_mode = "one_hot"})
using Discretization = BuiltinLayer<"Discretization", DiscretizationOptions>;

struct IntegerLookupOptions {
  std::optional<int64_t> max_tokens{};
  int64_t num_oov_indices = 1;  ///< For integers outside the vocabulary, by their remainder. With 0, one is an error.
  std::optional<int64_t> mask_token{};  ///< It becomes 0 in the mode "int", and nothing in the others.
  int64_t oov_token = -1;
  std::vector<int64_t> vocabulary{};
  bool invert = false;  ///< From categories back to integers.
  std::string output_mode = "int";
  bool pad_to_max_tokens = false;
  std::string name{};
};

/// The categories are the mask token's, those for integers outside the vocabulary, and then the vocabulary's.
///
///     IntegerLookup({.vocabulary = {12, 36, 1138}})  // 36 gives 2, and 5 gives 0.
using IntegerLookup = BuiltinLayer<"IntegerLookup", IntegerLookupOptions>;

}  // namespace tarn
