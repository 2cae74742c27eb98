#include <algorithm>
#include <cmath>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

std::vector<int64_t> rest_of_epoch(const BatchIterator& batches) {
  std::vector<int64_t> rows;
  for (const Examples& batch : batches) {
    for (const int64_t row : batch.x[0].to_vector<int64_t>()) rows.push_back(row);
  }
  return rows;
}

/// A loop that uses dropout, a generator, unseeded draws and a counter.
struct HandLoop {
  explicit HandLoop(int64_t units = 4)
      : model{Input({3}), Dense({.units = units}), Dropout({.rate = 0.5}), Dense({.units = 1})} {
    checkpoint.add("steps", &steps).add("best", &best).add("batches", batches).add("jitter", jitter);
    checkpoint.add("model", model).add("adam", optimizer, model);
  }

  void run_until(int64_t last_step) {
    while (steps < last_step) {
      const std::optional<Examples> batch = batches.next();
      if (!batch) continue;
      const Tensor x = batch->x[0] + random::normal({3}, {.seed = jitter.next()}) + random::normal({3});
      GradientTape tape;
      const Tensor loss = ops::mean(ops::square(model(x, {.training = true}) - 1));
      optimizer.apply(tape.gradient(loss, model.trainable_weights()), model.trainable_weights());
      ++steps;
    }
  }

  Sequential model;
  Optimizer optimizer = Adam();
  BatchIterator batches{Dataset({{noise({10, 3}, 1)}}), {.batch_size = 4, .shuffle = true}};
  random::SeedGenerator jitter;
  int64_t steps = 0;
  double best = INFINITY;
  LoopCheckpoint checkpoint;
};

}  // namespace

TEST_CASE("a batch iterator gives each sample once, in an order fixed by the seed and the epoch") {
  const Dataset in_memory({{ops::arange(10)}});
  const std::vector<int64_t> all = ops::arange(10).to_vector<int64_t>();
  for (const Dataset& data : {in_memory, in_memory.map([](const Examples& batch) { return batch; })}) {
    const BatchIterator batches(data, {.batch_size = 4, .shuffle = true, .seed = 3});
    const std::vector<int64_t> first = rest_of_epoch(batches);
    const std::vector<int64_t> second = rest_of_epoch(batches);
    CHECK(std::ranges::is_permutation(first, all));
    CHECK(first != second);
    CHECK_EQ(batches.epoch(), 2);
    batches.seek({1, 4});
    CHECK(rest_of_epoch(batches) == std::vector<int64_t>(second.begin() + 4, second.end()));
    CHECK_ERROR(batches.seek({0, 11}), "no position");
    CHECK_EQ(rest_of_epoch(BatchIterator(data, {.batch_size = 4, .drop_remainder = true})).size(), 8);
  }
}

TEST_CASE_FIXTURE(TemporaryFolder, "a loop resumes bit for bit, and a checkpoint that does not fit changes nothing") {
  HandLoop straight;
  CHECK_FALSE(straight.checkpoint.restore_if_present(path("run")));
  straight.run_until(4);
  straight.checkpoint.save(path("run"));
  straight.run_until(9);

  HandLoop resumed;
  CHECK(resumed.checkpoint.restore_if_present(path("run")));
  resumed.run_until(9);
  for (size_t i = 0; i < 4; ++i) CHECK_CLOSE(resumed.model.get_weights()[i], straight.model.get_weights()[i], 0);
  CHECK(std::isinf(resumed.best));

  HandLoop wider(5);
  CHECK_ERROR(wider.checkpoint.restore(path("run")), "'model'", "units 4");
  CHECK_EQ(wider.steps, 0);
  CHECK_EQ(wider.batches.epoch(), 0);
  CHECK_ERROR(LoopCheckpoint().restore(path("run")), "'steps'", "not added");
  CHECK_ERROR(wider.checkpoint.add("more", &wider.steps).restore(path("run")), "nothing named 'more'");

  const std::string kept = contents_of(path("run"));
  CHECK_ERROR(resumed.checkpoint.restore(write("cut", kept.substr(0, 100))), "cut off");
  resumed.model.weights()[1].assign(ops::full({4}, NAN));
  CHECK_ERROR(resumed.checkpoint.save(path("run")), "NaN");
  CHECK(contents_of(path("run")) == kept);
}

TEST_CASE("a loop checkpoint keeps the slots of frozen weights, and refuses to leave any out") {
  const TemporaryFolder folder;
  const Tensor x = noise({4, 4}, 1);
  const auto make = [] {
    Sequential model{Input({4}), Dense(4), Dense(4)};
    model.compile({.optimizer = "adam", .loss = "mse"});
    return model;
  };
  const auto train_only = [&](const Model& model, size_t layer) {
    for (size_t i = 0; i < 2; ++i) model.layers()[i].set_trainable(i == layer);
    model.train_on_batch(x, x);
  };
  const Model first = make();
  train_only(first, 1);
  train_only(first, 0);
  LoopCheckpoint().add("model", first).save(folder.path("run"));
  const Model second = make();
  LoopCheckpoint().add("model", second).restore(folder.path("run"));
  train_only(first, 1);
  train_only(second, 1);
  CHECK_CLOSE(second.predict(x), first.predict(x), 0);

  const Optimizer shared = first.compile_options()->optimizer;
  CHECK_ERROR(LoopCheckpoint().add("adam", shared, first.layers()[0]).save(folder.path("part")), "'adam' also keeps");
}
