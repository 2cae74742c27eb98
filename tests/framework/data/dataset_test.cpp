#include <atomic>
#include <set>
#include <thread>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

Model regression() {
  set_random_seed(1);
  Sequential model{Input({3}), Dense({.units = 1})};
  model.compile({.optimizer = "sgd", .loss = "mse"});
  return model;
}

/// Made on demand, as a user's own source would be.
struct Computed final : DatasetImpl {
  int64_t size() const override { return all.size(); }
  Examples get(std::span<const int64_t> rows) const override {
    if (std::this_thread::get_id() != owner) ++fetches_ahead;
    if (std::count(rows.begin(), rows.end(), broken_row) > 0) throw Error("the disk is gone");
    return all.get(rows);
  }

  Dataset all{Examples{{noise({50, 3}, 1)}, {noise({50, 1}, 2)}}};
  int64_t broken_row = -1;
  std::thread::id owner = std::this_thread::get_id();
  mutable std::atomic<int> fetches_ahead = 0;
};

std::vector<int64_t> labels_of(const Dataset& data) { return data.get(0, data.size()).y[0].to_vector<int64_t>(); }

}  // namespace

TEST_CASE("shuffling is a seeded permutation, and slices and splits share nothing") {
  const Tensor numbers = ops::arange(20);
  const Dataset data(Examples{{numbers * 2}, {numbers}});
  const std::vector<int64_t> shuffled = labels_of(data.shuffled(3));
  CHECK_EQ(std::set(shuffled.begin(), shuffled.end()).size(), 20);
  CHECK_EQ(shuffled, labels_of(data.shuffled(3)));
  CHECK_NE(shuffled, labels_of(data.shuffled(4)));
  const auto [most, rest] = data.shuffled(3).split(0.25);
  CHECK_EQ(most.size(), 15);
  CHECK_EQ(labels_of(rest), std::vector(shuffled.begin() + 15, shuffled.end()));
  CHECK_CLOSE(rest.get(0, 5).x[0], rest.get(0, 5).y[0] * 2);
  const Dataset mapped = data.slice(4, 6).map([](const Examples& batch) {
    return Examples{batch.x, {batch.y[0] + 1}};
  });
  CHECK_EQ(labels_of(mapped), std::vector<int64_t>{5, 6});
  CHECK_ERROR(data.get(19, 21), "20");
}

TEST_CASE("a user's dataset is fetched ahead, trains as arrays do, and its errors reach the caller") {
  const auto source = std::make_shared<Computed>();
  const FitOptions options{.epochs = 2, .batch_size = 8};
  const std::vector<double> expected = regression().fit(source->all, options)["loss"];
  CHECK_EQ(regression().fit(Dataset(source), options)["loss"], expected);
  CHECK_EQ(source->fetches_ahead.load(), 14);
  source->broken_row = 33;
  CHECK_ERROR(regression().fit(Dataset(source), options), "the disk is gone");
}

TEST_CASE("arrays that stay on disk give the same samples") {
  const TemporaryFolder folder;
  save_npy(folder.path("x.npy"), noise({50, 3}, 1));
  save_npy(folder.path("y.npy"), noise({50, 1}, 2));
  const Dataset streamed = open_npy_dataset({folder.path("x.npy")}, {folder.path("y.npy")}, {.memory_bytes = 0});
  CHECK_FALSE(streamed.impl().is_in_memory());
  const std::vector<double> expected = regression().fit(Computed().all)["loss"];
  CHECK_EQ(regression().fit(streamed)["loss"], expected);
  save_npy(folder.path("y.npy"), noise({49, 1}, 2));
  CHECK_ERROR(open_npy_dataset({folder.path("x.npy")}, {folder.path("y.npy")}), "50", "49");
}

TEST_CASE("npz archives read as NumPy wrote them") {
  const std::string files = source_path("tests/framework/files/");
  for (const int64_t memory : {0, 1 << 20}) {
    const DataSplits splits = open_dataset(files + "packed.npz", {.memory_bytes = memory});
    CHECK_CLOSE(splits.training->get(0, 4).x[0], ops::reshape(ops::arange(24), {4, 2, 3}));
    CHECK_EQ(labels_of(*splits.training), std::vector<int64_t>{3, 2, 1, 0});
    CHECK_CLOSE(splits.test->get(0, 1).x[0], ops::reshape(ops::arange(6), {1, 2, 3}));
    CHECK_CONTAINS(splits.notes.at(0), "names.npy");
  }
  CHECK_ERROR(open_dataset(files + "unequal.npz"), "unequal.npz", "4", "2");
  CHECK_ERROR(open_dataset(files + "pickled.npz"), "x.npy", "pickle");
}

TEST_CASE("CIFAR's planes become pixels") {
  const TemporaryFolder folder;
  const std::string record = '\2' + std::string(1024, 10) + std::string(1024, 20) + std::string(1024, 30);
  folder.write("data_batch_1.bin", record + record);
  folder.write("test_batch.bin", record);
  folder.write("batches.meta.txt", "airplane\nautomobile\nbird\n\n");
  const DataSplits splits = open_dataset(folder.path());
  CHECK_CLOSE(splits.training->get(1, 2).x[0], ops::broadcast_to(floats({3}, {10, 20, 30}), {1, 32, 32, 3}));
  CHECK_EQ(splits.test->facts().class_names.at(labels_of(*splits.test).at(0)), "bird");
  folder.write("data_batch_2.bin", record.substr(0, 99));
  CHECK_ERROR(open_dataset(folder.path()), "data_batch_2.bin", "cut off");
}
