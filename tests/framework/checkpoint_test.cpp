#include <csignal>
#include <filesystem>
#include <random>

#include "backends/fail.hpp"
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
  const CommandResult full =
      run_tarn(*this, train + "--checkpoint-dir kept --resume --epochs 2", "trap '' XFSZ; ulimit -f 2;");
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
