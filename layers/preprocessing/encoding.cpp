#include <tarn/layers/encoding.hpp>

#include <algorithm>
#include <bit>
#include <numeric>

#include "autograd/ops/indices.hpp"
#include "layers/base/builtin.hpp"

namespace tarn {
namespace {

enum class OutputMode { integers, one_hot, multi_hot, count };

OutputMode output_mode_named(const std::string& name) {
  return static_cast<OutputMode>(
      choice_of("output_mode", name == "binary" ? "multi_hot" : name, {"int", "one_hot", "multi_hot", "count"}));
}

/// `counts` has the shape of the categories, with 1 for each that counts and 0 for the others.
Tensor encode(OutputMode mode, const Tensor& categories, const Tensor& counts, int64_t depth) {
  if (mode == OutputMode::integers) return categories;
  if (mode != OutputMode::one_hot && categories.rank() < 2) {
    fail("the input has shape {}; expected an axis behind the batch to count along", categories.shape());
  }
  const auto with_counted_axis_last = [&](const Tensor& x) {
    if (mode != OutputMode::one_hot) return ops::move_axis(x, 1, -1);
    return x.rank() > 1 && x.shape()[-1] == 1 ? x : ops::expand_dims(x, -1);
  };
  const Tensor totals = ops::scatter_add(with_counted_axis_last(counts), with_counted_axis_last(categories), -1, depth);
  return mode == OutputMode::multi_hot ? ops::minimum(totals, 1) : totals;
}

/// For each element of x, how many of the rising numbers `sorted` are at most as large, by binary search. NaN counts as
/// larger than all.
Tensor count_at_most(const Tensor& sorted, const Tensor& x) {
  const int64_t size = sorted.size();
  Tensor count = ops::zeros(x.shape(), DType::int64, x.device());
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size))); step > 0; step /= 2) {
    const Tensor tried = ops::minimum(count + step, size);
    count = ops::where(ops::less(x, ops::take(sorted, tried - 1)), count, tried);
  }
  return count;
}

class CategoryEncodingImpl final : public Builtin<CategoryEncodingOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.renamed("max_tokens", "num_tokens");
    fields.required("num_tokens", o.num_tokens);
    fields("output_mode", o.output_mode);
    fields.ignore({"sparse"});  // The values are the same.
  }

  void validate() override {
    expect_positive("num_tokens", options_.num_tokens);
    mode_ = output_mode_named(options_.output_mode);
    if (mode_ == OutputMode::integers) fail("output_mode is 'int'; expected one of one_hot, multi_hot, count");
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    return encode(mode_, as_indices(x), ops::ones(x.shape(), dtype(), x.device()), options_.num_tokens);
  }

  OutputMode mode_ = OutputMode::multi_hot;
};

class DiscretizationImpl final : public Builtin<DiscretizationOptions> {
  void describe(Fields& fields, Options& o) const override {
    // Keras's `adapt` leaves the boundaries that it finds in the config, so its own options mean nothing here.
    fields.required("bin_boundaries", o.bin_boundaries);
    fields("output_mode", o.output_mode);
    fields.ignore({"num_bins", "epsilon", "sparse"});
  }

  void validate() override {
    mode_ = output_mode_named(options_.output_mode);
    const std::vector<double>& boundaries = options_.bin_boundaries;
    if (boundaries.empty() || !std::ranges::is_sorted(boundaries))
      fail("bin_boundaries must be numbers in rising order");
  }

  /// Keras's constructor refuses this key.
  void rewrite_for_keras(Config& config) const override { config.erase("trainable"); }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    const std::vector<double>& listed = options_.bin_boundaries;
    const Tensor boundaries = Tensor({std::ssize(listed)}, listed, Device::host()).to(dtype()).to(x.device());
    const Tensor bins = count_at_most(boundaries, x.to(dtype()));
    if (mode_ == OutputMode::integers) return bins.to(DType::int32);
    return encode(mode_, bins, ops::ones(x.shape(), dtype(), x.device()), std::ssize(listed) + 1);
  }

  OutputMode mode_ = OutputMode::integers;
};

class IntegerLookupImpl final : public Builtin<IntegerLookupOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("max_tokens", o.max_tokens);
    fields("num_oov_indices", o.num_oov_indices);
    fields("mask_token", o.mask_token);
    fields("oov_token", o.oov_token);
    fields("vocabulary", o.vocabulary);
    fields("invert", o.invert);
    fields("output_mode", o.output_mode);
    fields("pad_to_max_tokens", o.pad_to_max_tokens);
    fields.ignore({"sparse", "vocabulary_dtype", "vocabulary_size", "has_input_vocabulary"});
    fields.unsupported("oov_method", "floormod");
    fields.unsupported("idf_weights", nullptr);
    fields.unsupported("salt", nullptr);
  }

  void validate() override {
    constexpr int64_t most_oov_indices = 1 << 24;
    const Options& o = options_;
    mode_ = output_mode_named(o.output_mode);
    expect_within("num_oov_indices", static_cast<double>(o.num_oov_indices), 0, most_oov_indices);
    if (o.vocabulary.empty()) fail("there is no vocabulary; only a .keras file keeps one that Keras's `adapt` found");
    if (o.invert && mode_ != OutputMode::integers) fail("invert needs the output_mode 'int'");
    if (o.pad_to_max_tokens && !o.max_tokens) fail("pad_to_max_tokens needs max_tokens");

    if (o.mask_token && mode_ == OutputMode::integers) tokens_.push_back(*o.mask_token);
    first_oov_ = std::ssize(tokens_);
    tokens_.insert(tokens_.end(), o.num_oov_indices, o.oov_token);
    // A vocabulary may list those special tokens itself.
    const auto specials = std::ssize(tokens_);
    const bool lists_specials =
        std::ssize(o.vocabulary) > specials && std::equal(tokens_.begin(), tokens_.end(), o.vocabulary.begin());
    tokens_.insert(tokens_.end(), o.vocabulary.begin() + (lists_specials ? specials : 0), o.vocabulary.end());
    if (o.max_tokens && std::ssize(tokens_) > *o.max_tokens)
      fail("the vocabulary has {} tokens, above max_tokens, {}", tokens_.size(), *o.max_tokens);

    sorted_categories_.resize(tokens_.size() - specials);
    std::iota(sorted_categories_.begin(), sorted_categories_.end(), specials);
    std::ranges::sort(sorted_categories_, {}, [&](int64_t category) { return tokens_[category]; });
    for (const int64_t category : sorted_categories_) sorted_tokens_.push_back(tokens_[category]);
    const auto repeated = std::ranges::adjacent_find(sorted_tokens_);
    if (repeated != sorted_tokens_.end()) fail("the vocabulary lists {} twice", *repeated);
  }

  Tensor categories_of(const Tensor& x) const {
    const Options& o = options_;
    const auto table = [&](const std::vector<int64_t>& values) {
      return Tensor({std::ssize(values)}, values, x.device());
    };
    const Tensor sorted = table(sorted_tokens_);
    const Tensor place = ops::maximum(count_at_most(sorted, x) - 1, 0);
    const Tensor outside = o.num_oov_indices > 0 ? ops::mod(x, o.num_oov_indices) + first_oov_ : ops::zeros_like(x) - 1;
    Tensor categories =
        ops::where(ops::equal(ops::take(sorted, place), x), ops::take(table(sorted_categories_), place), outside);
    if (o.mask_token) categories = ops::where(ops::equal(x, *o.mask_token), 0, categories);
    if (o.num_oov_indices > 0) return categories;
    // The lookup refuses the -1 of an unknown token.
    const Tensor all = ops::arange(std::ssize(tokens_), DType::int64, x.device());
    return in_context("a value is not in the vocabulary, and num_oov_indices is 0",
                      [&] { return ops::take(all, categories); });
  }

  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    const Options& o = options_;
    const Tensor x = as_indices(input);
    const int64_t size = std::ssize(tokens_);
    if (o.invert) {
      const Tensor known = ops::clip(x, 0, size - 1);
      return ops::where(ops::equal(known, x), ops::take(Tensor({size}, tokens_, x.device()), known), o.oov_token);
    }
    const Tensor counts =
        o.mask_token ? ops::not_equal(x, *o.mask_token).to(dtype()) : ops::ones(x.shape(), dtype(), x.device());
    return encode(mode_, categories_of(x), counts, o.pad_to_max_tokens ? o.max_tokens.value_or(size) : size);
  }

  OutputMode mode_ = OutputMode::integers;
  std::vector<int64_t> tokens_;  ///< By category.
  int64_t first_oov_ = 0;
  std::vector<int64_t> sorted_tokens_;
  std::vector<int64_t> sorted_categories_;
};

}  // namespace

void add_encoding_layers(LayerTable& table) {
  add_builtin<CategoryEncodingImpl>(table, "CategoryEncoding");
  add_builtin<DiscretizationImpl>(table, "Discretization");
  add_builtin<IntegerLookupImpl>(table, "IntegerLookup");
}

}  // namespace tarn
