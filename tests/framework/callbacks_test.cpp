#include <filesystem>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// Logs a given "score" for each epoch, and keeps the weights that went with it.
struct Script final : Callback {
  void on_epoch_end(Training& training, Logs& logs) override {
    logs.entry("score") = scores.at(training.epoch);
    kernels.push_back(training.model.get_weights()[0]);
  }
  std::vector<double> scores{5, 3, 4, 3, 6, 2, 7, 7};
  Tensors kernels;
};

struct Scripted : TemporaryFolder {
  History fit(const CallbackPtr& callback, const LearningRate& rate = 0.5) const {
    model.compile({.optimizer = SGD({.learning_rate = rate}), .loss = "mae"});
    return model.fit(noise({8, 2}, 1), noise({8, 1}, 2), {.epochs = 8, .callbacks = {script, callback}});
  }
  Sequential model{Input({2}), Dense({.units = 1})};
  std::shared_ptr<Script> script = std::make_shared<Script>();
};

}  // namespace

TEST_CASE_FIXTURE(Scripted, "EarlyStopping waits, stops and restores the best weights") {
  CHECK_EQ(fit(EarlyStopping({.monitor = "score", .patience = 3, .restore_best_weights = true}))["loss"].size(), 5);
  CHECK_CLOSE(model.get_weights()[0], script->kernels[1], 0);
  CHECK_EQ(fit(EarlyStopping({.monitor = "score", .patience = 4}))["loss"].size(), 8);
  CHECK_EQ(fit(EarlyStopping({.monitor = "score", .patience = 2, .mode = "max"}))["loss"].size(), 3);
  CHECK_ERROR(fit(EarlyStopping()), "val_loss", "no validation data");
  CHECK_ERROR(fit(EarlyStopping({.monitor = "scour"})), "'scour'", "'score'");
}

TEST_CASE_FIXTURE(Scripted, "the learning rate follows plateaus, or a function") {
  const CallbackPtr reducer = ReduceLROnPlateau({.monitor = "score", .factor = 0.5, .patience = 1, .min_lr = 0.09375});
  CHECK_EQ(fit(reducer)["learning_rate"], std::vector{0.5, 0.5, 0.5, 0.25, 0.125, 0.09375, 0.09375, 0.09375});
  const CallbackPtr halving =
      LearningRateScheduler([](int64_t epoch, double rate) { return epoch < 6 ? rate : rate / 2; });
  CHECK_EQ(fit(halving)["learning_rate"], std::vector{0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.25, 0.125});
  CHECK_ERROR(fit(reducer, CosineDecay({0.1, 10})), "schedule");
}

TEST_CASE_FIXTURE(Scripted, "ModelCheckpoint saves each best model under its figures") {
  fit(ModelCheckpoint(
      {.filepath = path("m-{epoch:02d}-{score:.1f}.keras"), .monitor = "score", .save_best_only = true}));
  CHECK_EQ(std::distance(std::filesystem::directory_iterator(path()), {}), 3);
  CHECK_CLOSE(load_model(path("m-06-2.0.keras")).get_weights()[0], script->kernels[5], 0);
  CHECK_ERROR(fit(ModelCheckpoint({.filepath = "/dev/null/m.keras"})), "/dev/null");
}

TEST_CASE_FIXTURE(Scripted, "CSVLogger writes a row for each epoch, and appends if asked") {
  const History history = fit(CSVLogger({.filename = path("log.csv")}));
  CHECK(contents_of(path("log.csv")).starts_with("epoch,loss,score\n0,"));
  fit(CSVLogger({.filename = path("log.csv"), .append = true}));
  const Dataset rows = open_dataset(path("log.csv"), {.label_column = "loss"}).training.value();
  CHECK_EQ(rows.size(), 16);
  CHECK_CLOSE(rows.get(0, 8).y[0], Tensor({8}, history["loss"]));
}

TEST_CASE_FIXTURE(Scripted, "TensorBoard writes Keras's tags") {
  fit(TensorBoard({path()}));
  const std::string events = contents_of(std::filesystem::directory_iterator(path("train"))->path());
  // The last score, 7, as a float in field 2 of its Summary.Value.
  CHECK_CONTAINS(events, "brain.Event:2", "epoch_loss", std::string("epoch_score\x15\0\0\xE0\x40", 16));
}
