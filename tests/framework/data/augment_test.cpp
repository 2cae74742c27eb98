#include <tarn/tasks.hpp>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// Sample i is an image that holds only the value i, and has the class i % 3.
Dataset flat_images(int64_t count) {
  std::vector<int64_t> classes;
  for (int64_t i = 0; i < count; ++i) classes.push_back(i % 3);
  const Tensor numbers = ops::arange(count, DType::int64);
  const Tensor x = ops::broadcast_to(ops::reshape(numbers, {-1, 1, 1, 1}), {count, 6, 8, 1}).to(DType::float32);
  return Dataset({{x}, {Tensor({count}, classes)}}, {.class_names = {"a", "b", "c"}});
}

}  // namespace

TEST_CASE("only training sees augmentation, and a sample's does not depend on its batch") {
  const Tensor x = noise({8, 6, 8, 3}, 1);
  const Dataset data =
      augmented(Dataset({{x}, {noise({8, 2}, 2)}}),
                augment_options({"flip", "translate", "rotate", "zoom", "crop", "color", "erase", "mixup", "cutmix"}));
  CHECK_CLOSE(data.get(0, 8).x[0], x, 0);
  const Examples all = data.in_epoch(3).get(0, 8);
  CHECK_CLOSE(data.in_epoch(3).get(5, 7).x[0], all.x[0][Slice{5, 7}], 0);
  CHECK_CLOSE(data.in_epoch(3).get(5, 7).y[0], all.y[0][Slice{5, 7}], 0);
  CHECK_NE(difference(data.in_epoch(4).get(0, 8).x[0], all.x[0]), "");
  CHECK_NE(difference(all.x[0], x), "");
}

TEST_CASE("a flip mirrors about half of the images, in either data format") {
  const Tensor x = noise({100, 3, 4, 5}, 1);
  for (const int64_t width_axis : {2, 3}) {
    const AugmentOptions options{.flip = true, .data_format = width_axis == 2 ? "channels_last" : "channels_first"};
    const Tensor got = augmented(Dataset({{x}}), options).in_epoch(0).get(0, 100).x[0];
    const auto equal_count = [&](const Tensor& other) {
      return ops::sum(ops::min(ops::reshape(got == other, {100, -1}), 1)).item<int>();
    };
    const int mirrored = equal_count(ops::flip(x, width_axis));
    CHECK_EQ(mirrored + equal_count(x), 100);
    CHECK_LT(std::abs(mirrored - 50), 20);
  }
}

TEST_CASE("masks and target images move with their inputs") {
  const Tensor masks = ops::argmax(noise({20, 8, 12, 4}, 1));
  const Tensor x = ops::expand_dims(masks, -1).to(DType::float32);
  const Examples moved =
      augmented(Dataset({{x}, {masks}}), augment_options({"flip", "translate", "cutmix"})).in_epoch(0).get(0, 20);
  CHECK_CLOSE(ops::squeeze(moved.x[0], -1).to(DType::int64), moved.y[0], 0);
  CHECK_NE(difference(moved.y[0], masks), "");

  const Dataset pairs({{x}, {2 * x}}, {.targets = TargetKind::images});
  const Examples turned = augmented(pairs, augment_options({"rotate", "zoom", "crop"})).in_epoch(0).get(0, 20);
  CHECK_CLOSE(2 * turned.x[0], turned.y[0]);
  CHECK_ERROR(augmented(Dataset({{x}, {masks}}), {.mixup = 0.2}), "mixup cannot blend masks");
}

TEST_CASE("a turn keeps distances from the centre of an oblong image") {
  const Tensor y = ops::reshape(ops::arange(21) - 10, {1, 21, 1, 1});
  const Tensor x = ops::reshape(ops::arange(41) - 20, {1, 1, 41, 1});
  const Tensor distances = ops::sqrt((y * y + x * x).to(DType::float32));
  const Tensor turned = augmented(Dataset({{distances}}), {.rotate = 90}).in_epoch(1).get(0, 1).x[0];
  const auto middle = [](const Tensor& image) { return image[{0, Slice{4, 17}, Slice{14, 27}}]; };
  CHECK_CLOSE(middle(turned), middle(distances), 0.03);
  CHECK_NE(difference(turned, distances, 0.03), "");
}

TEST_CASE("labels are mixed as the pixels are, and never with samples that were split off") {
  for (const AugmentOptions& options : {AugmentOptions{.mixup = 1}, AugmentOptions{.cutmix = 1}}) {
    const Dataset kept = augmented(flat_images(30), options).split(0.89).first;
    REQUIRE_EQ(kept.size(), 3);
    const Examples mixed = kept.in_epoch(0).get(0, 3);
    CHECK_CLOSE(ops::mean(mixed.x[0], {1, 2, 3}), ops::sum(mixed.y[0] * floats({3}, {0, 1, 2}), 1), 1e-5);
    CHECK_CLOSE(ops::sum(mixed.y[0], 1), ops::ones({3}));
    CHECK_LT(ops::min(ops::max(mixed.y[0], 1)).item(), 1);
  }
  CHECK_ERROR(augmented(Dataset({{noise({4, 5}, 1)}}), {.flip = true}), "needs images", "(5");
}

TEST_CASE("a seeded map gets a seed for each sample and epoch") {
  const auto give_seeds = [](const Examples& batch, const SampleSeeds& seeds) {
    return Examples{{Tensor({batch.x[0].shape()[0]}, seeds.seeds)},
                    {ops::full({batch.x[0].shape()[0]}, seeds.is_training ? 1 : 0)}};
  };
  const Dataset data = flat_images(6).map(give_seeds, 7).slice(2, 6);
  const auto seeds_in = [&](int64_t epoch, int64_t first) {
    return data.in_epoch(epoch).get(first, 4).x[0].to_vector<int64_t>();
  };
  CHECK_EQ(seeds_in(1, 3)[0], seeds_in(1, 0)[3]);
  CHECK_NE(seeds_in(1, 0)[0], seeds_in(1, 0)[1]);
  CHECK_NE(seeds_in(1, 0)[0], seeds_in(2, 0)[0]);
  CHECK_EQ(data.get(0, 1).y[0].item(), 0);
  CHECK_EQ(BatchIterator(data, {.batch_size = 1}).next().value_or(Examples()).y.at(0).item(), 1);
}

TEST_CASE("augmented training resumes bit for bit") {
  const Dataset data = augmented(Dataset({{noise({24, 6, 8, 1}, 1)}, {ops::argmax(noise({24, 3}, 2))}}),
                                 {.flip = true, .rotate = 20, .cutmix = 1, .class_count = 3});
  const TemporaryFolder folder;
  const auto trained = [&](const std::string& name, int stop_at) {
    set_random_seed(0);
    const Sequential model{Input({6, 8, 1}), Flatten({.name = "flat"}),
                           Dense({.units = 3, .activation = "softmax", .name = "out"})};
    model.compile({.optimizer = "adam", .loss = "categorical_crossentropy"});
    int steps = 0;
    model.fit(
        data,
        {.epochs = 3, .batch_size = 5, .checkpoint_dir = folder.path(name), .resume = true, .is_interrupted = [&] {
           return ++steps == stop_at;
         }});
    return model.get_weights()[0];
  };
  CHECK_THROWS_AS(trained("cut", 9), Interrupted);
  CHECK_CLOSE(trained("cut", -1), trained("whole", -1), 0);
}

TEST_CASE("a stratified split and balanced weights count each class") {
  const Tensor y = integers({12}, {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1});
  for (const Tensor& labels : {y, ops::one_hot(y, 2)}) {
    const Dataset data({{ops::arange(12)}, {labels}});
    CHECK_EQ(data.stratified_split(0.25).second.get(0, 3).x[0].to_vector<int>(), std::vector{6, 7, 11});
    CHECK(balanced_class_weights(data) == std::map<int64_t, double>{{0, 0.75}, {1, 1.5}});
  }
  CHECK_ERROR(Dataset({{y}, {noise({12}, 1)}}).stratified_split(0.5), "no classes");
}
