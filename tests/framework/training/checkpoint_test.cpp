#include <csignal>
#include <filesystem>
#include <random>

#include "backends/support/fail.hpp"
#include "framework/training/checkpoints/fingerprint.hpp"
#include "tests/support/workspace.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE_FIXTURE(TrainingFolder, "training that is interrupted after every third step ends as if it never was") {
  const auto attempt = [&](const std::string& folder, int steps) {
    set_random_seed(5);
    const Model model = load_model(path("model.json"));
    const History history = model.fit(x, y,
                                      {.epochs = 6,
                                       .batch_size = 8,
                                       .callbacks = {EarlyStopping({.patience = 2, .restore_best_weights = true}),
                                                     CSVLogger({path(folder + ".csv")})},
                                       .validation_split = 0.2,
                                       .checkpoint_dir = path(folder),
                                       .resume = true,
                                       .is_interrupted = [&] { return --steps == 0; }});
    model.save(path(folder + ".keras"));
    return history["val_loss"];
  };
  const std::vector<double> expected = attempt("whole", -1);
  int interruptions = 0;
  for (bool is_done = false; !is_done;) {
    try {
      CHECK_EQ(attempt("pieces", 3), expected);
      is_done = true;
    } catch (const Interrupted&) {
      REQUIRE_LT(++interruptions, 20);
    }
  }
  CHECK_GT(interruptions, 4);
  CHECK_CLOSE(weights_in("pieces.keras"), weights_in("whole.keras"), 0);
  CHECK_EQ(contents_of(path("pieces.csv")), contents_of(path("whole.csv")));
}

TEST_CASE_FIXTURE(TrainingFolder, "a run that is killed at random moments ends with the same bits") {
  const std::string command = train + "--epochs 60 --batch-size 4 ";
  REQUIRE_EQ(run_tarn(*this, command + "--output whole.keras").status, 0);
  const std::string resumed =
      command + "--checkpoint-dir kept --checkpoint-seconds 0.002 --resume --output killed.keras";
  std::mt19937 moments(1);
  for (const int signal : {SIGKILL, SIGINT, SIGKILL, SIGTERM, SIGKILL, SIGKILL}) {
    // The signal follows the end of an epoch, so that each run gets somewhere on any machine.
    const std::string watcher = fmt::format(
        "until grep -q ^Epoch stderr; do sleep 0.001; done; sleep 0.00{}; kill -{} $$", moments() % 5, signal);
    const CommandResult cut =
        run_tarn(*this, resumed + " --epochs 100000", fmt::format(R"(sh -c '({}) & exec "$@"' sh)", watcher));
    CHECK_EQ(cut.status, 128 + signal);
  }
  const CommandResult last = run_tarn(*this, resumed + " --json");
  CHECK_CONTAINS(last.err, "Resuming after");
  const size_t epochs = Config::parse(last.out)["history"]["loss"].items().size();
  REQUIRE_EQ(run_tarn(*this, fmt::format("{} --epochs {} --output whole.keras", command, epochs)).status, 0);
  CHECK_CLOSE(weights_in("killed.keras"), weights_in("whole.keras"), 0);
}

TEST_CASE_FIXTURE(TrainingFolder, "a save that fails leaves the last checkpoint whole") {
  REQUIRE_EQ(run_tarn(*this, train + "--checkpoint-dir kept").status, 0);
  const std::string before = contents_of(path("kept/checkpoint.tarn"));
  const CommandResult full = run_tarn(*this, train + "--checkpoint-dir kept --resume --epochs 2", "ulimit -f 2;");
  CHECK_EQ(full.status, 1);
  CHECK_CONTAINS(full.err, "kept/checkpoint.tarn", "too large");
  CHECK(contents_of(path("kept/checkpoint.tarn")) == before);
  CHECK_EQ(std::distance(std::filesystem::directory_iterator(path("kept")), {}), 1);
}

TEST_CASE_FIXTURE(TrainingFolder, "a resumed run keeps the rate that it had reached, unless it is given a new one") {
  const auto last_rate = [&](double rate, int64_t epochs) {
    const Model model = load_model(path("model.json"));
    model.compile({.optimizer = SGD({.learning_rate = rate}), .loss = "sparse_categorical_crossentropy"});
    const CallbackPtr halving = LearningRateScheduler([](int64_t /*epoch*/, double now) { return now / 2; });
    return model
        .fit(
            x, y,
            {.epochs = epochs, .callbacks = {halving}, .checkpoint_dir = path("kept"), .resume = true})["learning_rate"]
        .back();
  };
  CHECK_EQ(last_rate(0.5, 1), 0.25);
  CHECK_EQ(last_rate(0.5, 2), 0.125);
  CHECK_EQ(last_rate(0.75, 3), 0.375);
  CHECK_EQ(last_rate(0.75, 4), 0.1875);
}

TEST_CASE_FIXTURE(TrainingFolder, "a checkpoint is not overwritten, nor resumed by another model or when damaged") {
  const std::string command = train + "--checkpoint-dir kept ";
  REQUIRE_EQ(run_tarn(*this, command).status, 0);
  CHECK_CONTAINS(run_tarn(*this, command).err, "checkpoint.tarn exists");
  CHECK_CONTAINS(run_tarn(*this, command + "--resume --rescale 2").err, "another model");
  CHECK_CONTAINS(run_tarn(*this, command + "--resume --optimizer adam").err, "optimizer");
  CHECK_CONTAINS(run_tarn(*this, command + "--resume --early-stopping 1").err, "callbacks", "EarlyStopping");
  CHECK_CONTAINS(run_tarn(*this, command + "--resume --no-shuffle").err, "shuffle");
  std::string bytes = contents_of(path("kept/checkpoint.tarn"));
  bytes[bytes.size() - 9] ^= 1;
  write("kept/checkpoint.tarn", bytes);
  CHECK_CONTAINS(run_tarn(*this, command + "--resume").err, "checksum");
}

TEST_CASE_FIXTURE(TrainingFolder, "a damaged or missing checkpoint falls back on the one before") {
  const std::string command = train + "--checkpoint-dir kept --resume --output resumed.keras --epochs ";
  REQUIRE_EQ(run_tarn(*this, command + "3").status, 0);
  const std::string previous = contents_of(path("kept/checkpoint.previous.tarn"));
  std::filesystem::resize_file(path("kept/checkpoint.tarn"), 100);
  CHECK_CONTAINS(run_tarn(*this, command + "3").err, "warning: kept/checkpoint.tarn", "Resuming after 2 epochs");
  CHECK(contents_of(path("kept/checkpoint.previous.tarn")) == previous);  // The damaged one did not take its place.
  std::filesystem::remove(path("kept/checkpoint.tarn"));
  CHECK_CONTAINS(run_tarn(*this, command + "5").err, "warning: kept/checkpoint.tarn", "Resuming after 2 epochs");
  REQUIRE_EQ(run_tarn(*this, train + "--epochs 5 --output whole.keras").status, 0);
  CHECK_CLOSE(weights_in("resumed.keras"), weights_in("whole.keras"), 0);

  write("kept/checkpoint.tarn", "");
  write("kept/checkpoint.previous.tarn", "");
  const CommandResult neither = run_tarn(*this, command + "6");
  CHECK_EQ(neither.status, 1);
  CHECK_CONTAINS(neither.err, "kept/checkpoint.tarn", "kept/checkpoint.previous.tarn");

  std::filesystem::remove(path("kept/checkpoint.tarn"));
  REQUIRE_EQ(run_tarn(*this, train + "--checkpoint-dir kept").status, 0);
  CHECK_FALSE(std::filesystem::exists(path("kept/checkpoint.previous.tarn")));
}

TEST_CASE_FIXTURE(TrainingFolder, "a checkpoint that is a link stays one") {
  std::filesystem::create_directory(path("kept"));
  std::filesystem::create_symlink("../far.tarn", path("kept/checkpoint.tarn"));
  REQUIRE_EQ(run_tarn(*this, train + "--checkpoint-dir kept --epochs 2").status, 0);
  CHECK(std::filesystem::is_symlink(path("kept/checkpoint.tarn")));
  CHECK_CONTAINS(contents_of(path("far.tarn")), R"("epoch": 2)");
  CHECK_CONTAINS(contents_of(path("kept/checkpoint.previous.tarn")), R"("epoch": 1)");
}

TEST_CASE_FIXTURE(TrainingFolder, "a checkpoint folder serves one run at a time") {
  const std::string command = train + "--checkpoint-dir kept --resume";
  const auto rivals_are_refused = [&] {
    const CommandResult process = run_tarn(*this, command);
    CHECK_EQ(process.status, 1);
    CHECK_CONTAINS(process.err, "kept: another run");
    CHECK_ERROR(load_model(path("model.json")).fit(x, y, {.checkpoint_dir = path("kept"), .resume = true}),
                "another run");
    return false;
  };
  load_model(path("model.json")).fit(x, y, {.checkpoint_dir = path("kept"), .is_interrupted = rivals_are_refused});
  CHECK_CONTAINS(run_tarn(*this, command).err, "Resuming after 1 epochs");
}

TEST_CASE_FIXTURE(TrainingFolder, "a checkpoint notices other data, or another monitor") {
  const auto resume = [&](const Dataset& data, const Dataset& validation, const std::string& mode = "auto") {
    load_model(path("model.json"))
        .fit(data, {.callbacks = {EarlyStopping({.mode = mode})},
                    .validation_dataset = validation,
                    .checkpoint_dir = path("kept"),
                    .resume = true});
  };
  const Dataset data({{x}, {y}});
  resume(data, data);
  std::vector<float> values = x.to_vector();
  values[values.size() / 2] += 1;
  const Dataset changed({{floats(x.shape(), values)}, {y}});
  CHECK_ERROR(resume(changed, data), "checkpoint.tarn", "other training data");
  CHECK_ERROR(resume(Dataset({{x}, {ops::zeros_like(y)}}), data), "other training data");
  CHECK_ERROR(resume(data.shuffled(1), data), "other training data");
  CHECK_ERROR(resume(data, changed), "other validation data");
  CHECK_ERROR(resume(data, data, "max"), "the min of 'val_loss'", "the max of 'val_loss'");
  resume(open_npy_dataset({path("x.npy")}, {path("y.npy")}, {.memory_bytes = 0}), data);
}

TEST_CASE_FIXTURE(TrainingFolder,
                  "data that is drawn anew at each reading has no fingerprint, and draws nothing for it") {
  const Dataset noisy = Dataset({{x}, {y}}).map([](Examples examples) {
    examples.x[0] = examples.x[0] + random::normal(examples.x[0].shape());
    return examples;
  });
  set_random_seed(1);
  const int64_t expected = random::next_seed();
  set_random_seed(1);
  CHECK(fingerprint_of(noisy).is_null());
  CHECK_EQ(random::next_seed(), expected);
}
