// Several threads, and forked children, on one model. `./run threads` runs these under ThreadSanitizer.
#include <tarn/deploy.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <mutex>
#include <set>
#include <thread>

#include "tests/support/workspace.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

void in_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

/// Large enough for its kernels to share out their work.
Model image_classifier() {
  return Sequential{Input({24, 24, 3}),
                    Conv2D({.filters = 16, .kernel_size = 3, .activation = "relu"}),
                    BatchNormalization(),
                    MaxPooling2D(),
                    DepthwiseConv2D({.kernel_size = 3}),
                    GlobalAveragePooling2D(),
                    Dense({.units = 4})};
}

class ThreadCount {
 public:
  explicit ThreadCount(int count) { set_thread_count(count); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { set_thread_count(earlier_); }

 private:
  int earlier_ = thread_count();
};

/// Whether `check` holds in a forked child. A child that hangs is ended by its alarm.
bool holds_in_child(const std::function<bool()>& check) {
  constexpr unsigned patience_seconds = 60;
  const pid_t child = fork();
  if (child == 0) {
    alarm(patience_seconds);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

#ifdef __SANITIZE_THREAD__
constexpr bool allows_threads_after_fork = false;
#else
constexpr bool allows_threads_after_fork = true;
#endif

}  // namespace

TEST_CASE_FIXTURE(TrainingFolder, "eight threads that predict get the results of one") {
  const Model model = load_model(path("model.json"));
  Tensors got(8);
  in_threads(8, [&](int i) {
    for (int round = 0; round < 20; ++round) got[i] = model.predict(x + i, {.batch_size = 1 + i % 3 * 20});
  });
  for (int i = 0; i < 8; ++i) CHECK_CLOSE(got[i], model.predict(x + i, {.batch_size = 1 + i % 3 * 20}), 0);
}

TEST_CASE_FIXTURE(TrainingFolder, "two models train and save at once as they do alone") {
  std::vector<Model> models;
  for (int i = 0; i < 4; ++i) {
    set_random_seed(i % 2);
    models.push_back(load_model(path("model.json")));
  }
  const auto train_one = [&](int i) {
    models[i].fit(x, y, {.epochs = 20, .batch_size = 8, .shuffle = false});
    models[i].save(path(std::to_string(i) + ".keras"));
  };
  in_threads(2, train_one);
  for (const int i : {2, 3}) {
    train_one(i);
    CHECK_CLOSE(weights_in(std::to_string(i - 2) + ".keras"), weights_in(std::to_string(i) + ".keras"), 0);
  }
}

TEST_CASE_FIXTURE(TrainingFolder, "threads that evaluate one model each get their own data's loss") {
  const Model model = load_model(path("model.json"));
  std::vector<double> losses(4);
  in_threads(4, [&](int i) {
    for (int round = 0; round < 10; ++round) losses[i] = model.evaluate(x * (i + 1), y, {.batch_size = 5})["loss"];
  });
  for (int i = 0; i < 4; ++i) CHECK_EQ(losses[i], model.evaluate(x * (i + 1), y, {.batch_size = 5})["loss"]);
}

TEST_CASE("concurrent Monte Carlo dropout draws the masks that one thread would") {
  constexpr int threads = 4;
  constexpr int rounds = 500;
  const auto sampler = [] {
    const Input input({128});
    return Model(input, Dropout({.rate = 0.5, .seed = 3})(input, Config::object({{"training", true}})));
  };
  const Tensor ones = ops::ones({1, 128});
  std::set<std::vector<float>> expected;
  const Model alone = sampler();
  for (int i = 0; i < threads * rounds; ++i) expected.insert(alone.predict(ones).to_vector());
  REQUIRE_EQ(expected.size(), threads * rounds);

  const Model shared = sampler();
  std::set<std::vector<float>> seen;
  std::mutex mutex;
  in_threads(threads, [&](int thread) {
    for (int i = 0; i < rounds; ++i) {
      // One of the threads runs op by op, beside those that replay.
      const Tensor mask = thread == 0 ? shared(ones) : shared.predict(ones);
      const std::lock_guard lock(mutex);
      seen.insert(mask.to_vector());
    }
  });
  CHECK(seen == expected);
}

TEST_CASE("predictors with threads of their own run beside each other") {
  const Model model = image_classifier();
  const Tensor x = noise({8, 24, 24, 3}, 1);
  const Tensor expected = model.predict(x);
  const std::vector<float> input = x.to_vector();
  std::vector<std::vector<float>> outputs(3, std::vector<float>(expected.size()));
  in_threads(3, [&](int thread) {
    Predictor predictor(model, {.batch_size = 8, .threads = 1 + thread});
    for (int i = 0; i < 5; ++i) predictor.predict(input, outputs[thread]);
  });
  for (const std::vector<float>& output : outputs) CHECK_CLOSE(floats(expected.shape(), output), expected, 1e-5);
}

TEST_CASE("three threads within the kernels train as one does") {
  const Tensor x = noise({24, 24, 24, 3}, 1);
  Tensors predictions;
  for (const int count : {1, 3}) {
    const ThreadCount threads(count);
    set_random_seed(1);
    const Model model = image_classifier();
    model.compile({.optimizer = "sgd", .loss = "mse"});
    model.fit(x, noise({24, 4}, 2), {.epochs = 2, .batch_size = 16});
    predictions.push_back(model.predict(x));
  }
  CHECK_CLOSE(predictions[1], predictions[0], 1e-4);
}

TEST_CASE("a forked child predicts, also while the parent's threads do" * doctest::skip(!allows_threads_after_fork)) {
  const ThreadCount threads(2);
  const Model model = image_classifier();
  const Tensor x = noise({32, 24, 24, 3}, 1);
  const Tensor expected = model.predict(x);
  const auto predicts = [&] { return difference(model.predict(x), expected, 0).empty(); };
  CHECK(holds_in_child(predicts));
  CHECK(predicts());

  const std::jthread busy([&](const std::stop_token& token) {
    // Changing batch sizes keep the plan cache locked for much of the time.
    for (int64_t i = 0; !token.stop_requested(); ++i) model.predict(ops::slice(x, {{0, 1 + i % 30}}));
  });
  for (int i = 0; i < 10; ++i) CHECK(holds_in_child(predicts));
}
