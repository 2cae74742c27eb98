// Everything that happens to a sample is drawn from the seed, the epoch and its row, even the sample that it is mixed
// with. So batches, threads, ranks and resuming change nothing.

#include "framework/data/augment/augmented.hpp"

#include <tarn/ops.hpp>

#include <cmath>

#include "framework/data/augment/image_changes.hpp"
#include "framework/data/fixed_dataset.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

bool mixes(const AugmentOptions& options) { return options.mixup > 0 || options.cutmix > 0; }

bool warps(const AugmentOptions& options) {
  return options.flip || options.translate > 0 || options.rotate > 0 || options.zoom > 0 || options.crop > 0;
}

void check_augment_options(const AugmentOptions& options) {
  const auto check = [](const char* name, double value, double most) {
    if (!(value >= 0 && value <= most)) fail("{} must be from 0 to {}, got {}", name, most, value);
  };
  constexpr double most_scaling = 0.9;
  constexpr double most_alpha = 4;
  check("translate", options.translate, 1);
  check("rotate", options.rotate, 180);
  check("zoom", options.zoom, most_scaling);
  check("crop", options.crop, most_scaling);
  check("color", options.color, 1);
  check("erase", options.erase, 1);
  check("mixup", options.mixup, most_alpha);
  check("cutmix", options.cutmix, most_alpha);
}

/// One of a batch's arrays while it is being changed.
struct BatchArray {
  enum class Role { input, target, weight };

  Role role;
  Tensor original;
  std::optional<ImageLayout> layout{};  ///< Set if it holds images or masks.
  bool has_labels = false;              ///< Whether those are masks, whose values must not be blended.
  Shape shape = original.shape();
  std::vector<float> values{};  ///< Empty while the original stands.

  int64_t sample_size() const { return shape.from(1).size(); }
  float* sample(int64_t i) { return &values[i * sample_size()]; }

  Tensor result() const {
    if (values.empty()) return original;
    const Tensor floats(shape, values, Device::host());
    return has_labels ? floats.to(original.dtype()) : floats;
  }
};

class Augmented final : public DerivedDataset {
 public:
  Augmented(const Dataset& source, AugmentOptions options, std::optional<int64_t> epoch)
      : DerivedDataset(source), options_(std::move(options)), epoch_(epoch), facts_(source.facts()) {}

  const AugmentOptions& options() const { return options_; }
  std::optional<int64_t> epoch() const { return epoch_; }
  bool has_fixed_rows() const override { return false; }
  bool is_in_memory() const override { return !epoch_ && source().impl().is_in_memory(); }
  Tensors all_targets() const override { return epoch_ && mixes(options_) ? Tensors() : source().impl().all_targets(); }

  std::shared_ptr<const DatasetImpl> in_epoch(int64_t epoch) const override {
    return std::make_shared<Augmented>(source().in_epoch(epoch), options_, epoch);
  }

  Examples get(std::span<const int64_t> rows) const override {
    if (!epoch_ || rows.empty()) return source().get(rows);
    std::vector<SampleRandom> randoms;
    for (const int64_t row : rows) randoms.emplace_back(seed_of_sample(options_.seed, *epoch_, row));
    std::vector<BatchArray> arrays = changed_batch(rows, randoms);
    if (mixes(options_)) {
      std::vector<int64_t> partners;
      for (SampleRandom& random : randoms) partners.push_back(random.below(size()));
      std::vector<BatchArray> others = changed_batch(partners, randoms);
      for (int64_t i = 0; i < std::ssize(rows); ++i) mix_sample(i, randoms[i], others, arrays);
    }
    Examples batch;
    for (const BatchArray& array : arrays) {
      Tensors& place = array.role == BatchArray::Role::input    ? batch.x
                       : array.role == BatchArray::Role::target ? batch.y
                                                                : batch.sample_weight;
      place.push_back(array.result());
    }
    return batch;
  }

 private:
  std::optional<ImageLayout> layout_of(const Tensor& array, bool is_input) const {
    Shape sample = array.shape().from(1);
    const Shape& declared = options_.image_shape;
    if (sample.rank() == 1 && declared.rank() > 1 && sample.size() == declared.size() &&
        (is_input || is_floating(array.dtype())))
      sample = declared;
    if (sample.rank() != 2 && sample.rank() != 3) return std::nullopt;
    return ImageLayout(sample, options_.data_format.channels_first());
  }

  /// The first input's layout, or nothing if the options need no image.
  std::optional<ImageLayout> leading_layout(const Examples& batch) const {
    if (!warps(options_) && options_.color == 0 && options_.erase == 0 && options_.cutmix == 0) return std::nullopt;
    for (const Tensor& x : batch.x) {
      if (const std::optional<ImageLayout> layout = layout_of(x, true)) return layout;
    }
    fail("augmentation other than mixup needs images, but a sample has the shape {}", batch.x.at(0).shape().from(1));
  }

  /// Class numbers become one-hot rows, which can be mixed.
  Tensor mixable_targets(const Tensor& y) const {
    const int64_t classes = options_.class_count > 0 ? options_.class_count : std::ssize(facts_.class_names);
    if (y.shape().from(1).size() != 1 || classes == 1) return y;
    if (classes > 1) return ops::one_hot(ops::reshape(y, {-1}).to(DType::int64), classes);
    if (!is_floating(y.dtype())) fail("mixing class numbers needs class_count; give 1 to mix them as numbers");
    return y;
  }

  std::vector<BatchArray> arrays_of(const Examples& batch, const std::optional<ImageLayout>& leading) const {
    using Role = BatchArray::Role;
    std::vector<BatchArray> arrays;
    for (const auto& [role, tensors] :
         {std::pair(Role::input, &batch.x), {Role::target, &batch.y}, {Role::weight, &batch.sample_weight}}) {
      for (const Tensor& tensor : *tensors) {
        const std::optional<ImageLayout> layout = layout_of(tensor, role == Role::input);
        const bool has_labels = layout && role != Role::input && facts_.targets != TargetKind::images;
        if (layout && leading && layout->height * leading->width != layout->width * leading->height) {
          fail("samples of the shape {} cannot move with images of {} by {}", tensor.shape().from(1), leading->width,
               leading->height);
        }
        if (has_labels && options_.mixup > 0 && !is_floating(tensor.dtype()))
          fail("mixup cannot blend masks; use cutmix");
        const bool is_made_mixable = role == Role::target && !layout && mixes(options_);
        BatchArray& array = arrays.emplace_back(
            BatchArray{role, is_made_mixable ? mixable_targets(tensor) : tensor, layout, has_labels});
        if (layout || mixes(options_)) array.values = array.original.to_vector<float>();
      }
    }
    return arrays;
  }

  /// The samples of these rows, each changed by itself.
  std::vector<BatchArray> changed_batch(std::span<const int64_t> rows, std::vector<SampleRandom>& randoms) const {
    const Examples batch = source().get(rows);
    const std::optional<ImageLayout> leading = leading_layout(batch);
    std::vector<BatchArray> arrays = arrays_of(batch, leading);
    std::vector<float> before;
    for (int64_t i = 0; leading && i < std::ssize(rows); ++i) {
      SampleRandom& random = randoms[i];
      const Warp warp = Warp::drawn(options_, *leading, random);
      for (BatchArray& array : arrays) {
        if (!array.layout) continue;
        const ImageLayout& layout = *array.layout;
        float* image = array.sample(i);
        if (warps(options_)) {
          before.assign(image, image + layout.size());
          warp.apply(layout, !array.has_labels, before.data(), image);
        }
        if (array.role != BatchArray::Role::input) continue;
        if (options_.color > 0)
          change_color(layout, options_.color, array.original.dtype() == DType::uint8, random, image);
        if (random.uniform() < options_.erase) erase_patch(layout, random, image);
      }
    }
    return arrays;
  }

  void mix_sample(int64_t i, SampleRandom& random, std::vector<BatchArray>& others,
                  std::vector<BatchArray>& arrays) const {
    const bool pastes = options_.cutmix > 0 && (options_.mixup == 0 || random.uniform() < 0.5);
    double other_share = random.beta(pastes ? options_.cutmix : options_.mixup);
    if (pastes) {
      const Patch patch = Patch::drawn(other_share, 1, random);
      // Backwards, so that the share that labels are mixed by is that of the first image's pixels.
      for (size_t k = arrays.size(); k-- > 0;) {
        const std::optional<ImageLayout>& layout = arrays[k].layout;
        const float* other = others[k].sample(i);
        if (layout)
          other_share = patch.paint(*layout, arrays[k].sample(i), [other](int64_t place) { return other[place]; });
      }
    } else {
      // Each sample stays the larger part of its own blend, so that an epoch still sees them all.
      other_share = std::min(other_share, 1 - other_share);
    }
    for (size_t k = 0; k < arrays.size(); ++k) {
      if (pastes && arrays[k].layout) continue;
      float* own = arrays[k].sample(i);
      const float* other = others[k].sample(i);
      const int64_t count = arrays[k].sample_size();
      for (int64_t j = 0; j < count; ++j) own[j] += static_cast<float>(other_share) * (other[j] - own[j]);
    }
  }

  AugmentOptions options_;
  std::optional<int64_t> epoch_;  ///< Without one, it gives the plain samples.
  DataFacts facts_;
};

}  // namespace

AugmentOptions augment_options(const std::vector<std::string>& names) {
  struct Strength {
    const char* name;
    double AugmentOptions::*option;
    double usual;
  };
  constexpr Strength strengths[] = {
      {"translate", &AugmentOptions::translate, 0.1}, {"rotate", &AugmentOptions::rotate, 15},
      {"zoom", &AugmentOptions::zoom, 0.15},          {"crop", &AugmentOptions::crop, 0.25},
      {"color", &AugmentOptions::color, 0.2},         {"erase", &AugmentOptions::erase, 0.25},
      {"mixup", &AugmentOptions::mixup, 0.2},         {"cutmix", &AugmentOptions::cutmix, 1}};
  std::vector<std::string> known{"flip"};
  for (const Strength& strength : strengths) known.emplace_back(strength.name);
  AugmentOptions options;
  for (const std::string& name : names) {
    const int place = choice_of("augmentation", name, known);
    if (place == 0) {
      options.flip = true;
    } else {
      options.*strengths[place - 1].option = strengths[place - 1].usual;
    }
  }
  return options;
}

Dataset augmented(const Dataset& data, const AugmentOptions& options) {
  check_augment_options(options);
  AugmentOptions settled = options;
  if (const std::optional<ImageOptions> images = data.facts().images) settled.data_format = images->data_format;
  Dataset result(std::make_shared<Augmented>(data, settled, std::nullopt));
  // What does not suit the data shows now, and not in the first step.
  result.in_epoch(0).get(0, std::min<int64_t>(data.size(), 1));
  return result;
}

Dataset beneath_augmentation(const Dataset& data, const std::function<Dataset(const Dataset&)>& change) {
  const auto* outer = dynamic_cast<const Augmented*>(&data.impl());
  if (outer == nullptr || outer->epoch()) return change(data);
  return Dataset(std::make_shared<Augmented>(change(outer->source()), outer->options(), std::nullopt));
}

}  // namespace tarn
