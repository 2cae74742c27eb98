#include <cmath>
#include <filesystem>

#include "framework/reporting/tfrecord.hpp"
#include "framework/training/callbacks/monitor.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// Logs a given "cost" for each epoch, and keeps the weights that went with it.
struct Script final : Callback {
  void on_epoch_end(Training& training, Logs& logs) override {
    logs.entry("cost") = costs.at(training.epoch);
    kernels.push_back(training.model.get_weights()[0]);
  }
  std::vector<double> costs{5, 3, 4, 3, 6, 2, 7, 7};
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

/// Calls a function at the end of each epoch.
struct AtEpochEnd final : Callback {
  explicit AtEpochEnd(std::function<void(Training&, Logs&)> work) : function(std::move(work)) {}
  void on_epoch_end(Training& training, Logs& logs) override { function(training, logs); }
  std::function<void(Training&, Logs&)> function;
};

struct AdditiveMask final : LayerImpl {
  std::string class_name() const override { return "AdditiveMask"; }
  void build(const Specs& /*inputs*/) override {
    mask = add_weight({.name = "mask", .shape = {2}, .initializer = "zeros", .trainable = false});
  }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override { return {inputs[0] + mask}; }
  Variable mask;
};

}  // namespace

TEST_CASE_FIXTURE(Scripted, "EarlyStopping waits, stops and restores the best weights") {
  CHECK_EQ(fit(EarlyStopping({.monitor = "cost", .patience = 3, .restore_best_weights = true}))["loss"].size(), 5);
  CHECK_CLOSE(model.get_weights()[0], script->kernels[1], 0);
  CHECK_EQ(fit(EarlyStopping({.monitor = "cost", .patience = 4}))["loss"].size(), 8);
  CHECK_EQ(fit(EarlyStopping({.monitor = "cost", .patience = 2, .mode = "max"}))["loss"].size(), 3);
  CHECK_ERROR(fit(EarlyStopping()), "val_loss", "no validation data");
  CHECK_ERROR(fit(EarlyStopping({.monitor = "coast"})), "'coast'", "'cost'");
}

TEST_CASE_FIXTURE(Scripted, "the learning rate follows plateaus, or a function") {
  const CallbackPtr reducer = ReduceLROnPlateau({.monitor = "cost", .factor = 0.5, .patience = 1, .min_lr = 0.09375});
  CHECK_EQ(fit(reducer)["learning_rate"], std::vector{0.5, 0.5, 0.5, 0.25, 0.125, 0.09375, 0.09375, 0.09375});
  const CallbackPtr halving =
      LearningRateScheduler([](int64_t epoch, double rate) { return epoch < 6 ? rate : rate / 2; });
  CHECK_EQ(fit(halving)["learning_rate"], std::vector{0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.25, 0.125});
  CHECK_ERROR(fit(reducer, CosineDecay({0.1, 10})), "schedule");
}

TEST_CASE_FIXTURE(Scripted, "ModelCheckpoint saves each best model under its figures") {
  fit(ModelCheckpoint({.filepath = path("m-{epoch:02d}-{cost:.1f}.keras"), .monitor = "cost", .save_best_only = true}));
  CHECK_EQ(std::distance(std::filesystem::directory_iterator(path()), {}), 3);
  CHECK_CLOSE(load_model(path("m-06-2.0.keras")).get_weights()[0], script->kernels[5], 0);
  CHECK_ERROR(fit(ModelCheckpoint({.filepath = "/dev/null/m.keras"})), "/dev/null");
}

TEST_CASE_FIXTURE(Scripted, "CSVLogger writes a row for each epoch, and appends if asked") {
  const History history = fit(CSVLogger({.filename = path("log.csv")}));
  CHECK(contents_of(path("log.csv")).starts_with("epoch,cost,loss\n0,"));
  fit(CSVLogger({.filename = path("log.csv"), .append = true}));
  const Dataset rows = open_dataset(path("log.csv"), {.label_column = "loss"}).training.value();
  CHECK_EQ(rows.size(), 16);
  CHECK_CLOSE(rows.get(0, 8).y[0], Tensor({8}, history["loss"]));
}

TEST_CASE_FIXTURE(Scripted, "TensorBoard writes Keras's tags") {
  fit(TensorBoard({path()}));
  const std::string events = contents_of(std::filesystem::directory_iterator(path("train"))->path());
  // The last cost, 7, as a float in field 2 of its Summary.Value.
  CHECK_CONTAINS(events, "brain.Event:2", "epoch_loss", std::string("epoch_cost\x15\0\0\xE0\x40", 15));
}

TEST_CASE("a record has the checksums that TensorBoard gives it") {
  // From tensorboard.summary.writer.record_writer.RecordWriter, version 2.20.
  CHECK_EQ(tfrecord("123456789"), std::string("\x09\0\0\0\0\0\0\0\x37\xF9\x71\x39"
                                              "123456789\xE5\xB0\x8A\xC7",
                                              25));
  CHECK_EQ(tfrecord(""), std::string("\0\0\0\0\0\0\0\0\x29\x03\x98\x07\xD8\xEA\x82\xA2", 16));
}

TEST_CASE_FIXTURE(Scripted, "an event file is whole records") {
  fit(TensorBoard({path()}));
  const std::string events = contents_of(std::filesystem::directory_iterator(path("train"))->path());
  int records = 0;
  for (std::string_view rest = events; !rest.empty(); ++records) {
    const size_t length = static_cast<uint8_t>(rest[0]);
    const std::string record = tfrecord(rest.substr(12, length));
    REQUIRE(rest.starts_with(record));
    rest.remove_prefix(record.size());
  }
  CHECK_EQ(records, 1 + 8 * 3);  // The version, and each epoch's loss, cost and rate.
}

TEST_CASE_FIXTURE(TemporaryFolder, "the direction comes from the metric, whatever its name") {
  // With a weight of -1 and steps of about 0.3, the predictions become right in the fourth epoch.
  const auto fit = [&](const char* metric, const std::string& name) {
    const Sequential model{Input({1}), Dense({.units = 1, .activation = "sigmoid", .use_bias = false})};
    model.set_weights({floats({1, 1}, {-1})});
    const Config config = Config::object({{"class_name", metric}, {"config", Config::object({{"name", name}})}});
    model.compile(
        {.optimizer = SGD({.learning_rate = 0.5}), .loss = "binary_crossentropy", .metrics = {Metric(config)}});
    const History history = model.fit(
        floats({2, 1}, {1, -1}), floats({2, 1}, {1, 0}),
        {.epochs = 6,
         .callbacks = {EarlyStopping({.monitor = name, .patience = 4}),
                       ReduceLROnPlateau({.monitor = name, .patience = 4}),
                       ModelCheckpoint({.filepath = path("best.keras"), .monitor = name, .save_best_only = true})}});
    CHECK_EQ(history["loss"].size(), 6);
    CHECK_EQ(history["learning_rate"].back(), 0.5);
    CHECK_GT(load_model(path("best.keras")).get_weights()[0].item(), 0);
    CHECK(model.warnings().empty());
  };
  fit("BinaryAccuracy", "error");
  fit("RootMeanSquaredError", "accuracy");
}

TEST_CASE_FIXTURE(Scripted, "a direction that is guessed from the name gets a warning") {
  for (const char* name : {"val_f1", "F1Score", "mean_iou", "val_mIoU", "dice_coef", "r2", "my score", "top_5_acc"})
    CHECK_MESSAGE(sounds_like_a_score(name), std::string(name));
  for (const char* name : {"val_dice_loss", "IoULoss", "brier_score", "accumulated", "previous", "mape", "cost"})
    CHECK_MESSAGE(!sounds_like_a_score(name), std::string(name));

  fit(EarlyStopping({.monitor = "cost", .mode = "min"}));
  CHECK(model.warnings().empty());
  const auto rising = std::make_shared<AtEpochEnd>(
      [](Training& training, Logs& logs) { logs.entry("f1") = static_cast<double>(training.epoch); });
  const History history = model.fit(noise({8, 2}, 1), noise({8, 1}, 2),
                                    {.epochs = 5, .callbacks = {rising, EarlyStopping({.monitor = "f1"})}});
  CHECK_EQ(history["loss"].size(), 5);
  REQUIRE_EQ(model.warnings().size(), 1);
  CHECK_CONTAINS(model.warnings()[0], "EarlyStopping guesses", "a higher 'f1'");
}

TEST_CASE_FIXTURE(Scripted, "a value that is not finite is never the best") {
  script->costs = {NAN, 4, -INFINITY, 3, NAN, 5, INFINITY, 6};
  fit(EarlyStopping({.monitor = "cost", .patience = 9, .mode = "min", .restore_best_weights = true}));
  CHECK_CLOSE(model.get_weights()[0], script->kernels[3], 0);
  CHECK_CONTAINS(model.warnings().at(0), "'cost' is NaN or infinite");
  fit(ModelCheckpoint({.filepath = path("{epoch}.keras"), .monitor = "cost", .save_best_only = true, .mode = "max"}));
  CHECK_EQ(std::distance(std::filesystem::directory_iterator(path()), {}), 3);
  for (const char* name : {"2.keras", "6.keras", "8.keras"}) CHECK(std::filesystem::exists(path(name)));
}

TEST_CASE_FIXTURE(Scripted, "weights that are not finite reach no file") {
  const auto spoiler = std::make_shared<AtEpochEnd>([](Training& training, Logs& /*logs*/) {
    if (training.epoch == 1) training.model.weights()[1].assign(floats({1}, {INFINITY}));
  });
  const auto fit_afresh = [&](const FitOptions& options) {
    model.weights()[1].assign(floats({1}, {0}));
    model.compile({.optimizer = "sgd", .loss = "mae"});
    model.fit(noise({8, 2}, 1), noise({8, 1}, 2), options);
  };
  CHECK_ERROR(fit_afresh({.epochs = 2, .callbacks = {spoiler, ModelCheckpoint({path("m.keras")})}}),
              "m.keras is not written", "bias");
  CHECK(std::isfinite(load_model(path("m.keras")).get_weights()[1].item()));
  CHECK_ERROR(fit_afresh({.epochs = 2, .callbacks = {spoiler}, .checkpoint_dir = path("kept")}),
              "checkpoint.tarn is not written");
  fit_afresh({.epochs = 1, .callbacks = {spoiler}, .checkpoint_dir = path("kept"), .resume = true});
  CHECK(std::isfinite(model.get_weights()[1].item()));
}

TEST_CASE_FIXTURE(Scripted, "a model with a weight that is not finite is neither saved nor exported") {
  model.save(path("m.keras"));
  const std::string earlier = contents_of(path("m.keras"));
  model.weights()[0].assign(floats({2, 1}, {1, NAN}));
  CHECK_ERROR(model.save(path("m.keras")), "m.keras is not written", "kernel", "NaN");
  CHECK(contents_of(path("m.keras")) == earlier);
  model.weights()[0].assign(floats({2, 1}, {-INFINITY, 1}));
  model.set_trainable(false);
  CHECK_ERROR(model.save_weights(path("m.weights.h5")), "kernel", "an infinity");
  CHECK_ERROR(model.export_onnx(path("m.onnx")), "kernel", "an infinity");
  CHECK_EQ(std::distance(std::filesystem::directory_iterator(path()), {}), 1);
}

TEST_CASE_FIXTURE(TemporaryFolder, "a mask in a layer of your own may be infinite, but not NaN") {
  const auto mask = std::make_shared<AdditiveMask>();
  const Sequential model{Input({2}), Layer(mask)};
  mask->mask.assign(floats({2}, {0, -INFINITY}));
  model.save_weights(path("m.weights.h5"));
  mask->mask.assign(floats({2}, {0, NAN}));
  CHECK_ERROR(model.save_weights(path("m.weights.h5")), "mask", "NaN");
  model.load_weights(path("m.weights.h5"));
  CHECK_EQ(mask->mask.value().to_vector()[1], -INFINITY);
}

TEST_CASE_FIXTURE(Scripted, "NaN in the validation data is an error before the first step") {
  model.compile({.optimizer = "sgd", .loss = "mae"});
  const Tensor x = floats({3, 2}, {1, 2, 3, 4, NAN, 6});
  CHECK_ERROR(model.fit(noise({8, 2}, 1), noise({8, 1}, 2), {.validation_data = {x, noise({3, 1}, 3)}}),
              "validation_data", "row 2", "NaN");
  CHECK_EQ(model.compile_options()->optimizer.iterations(), 0);
}

TEST_CASE_FIXTURE(Scripted, "the report draws each value at its own epoch, also of a resumed run") {
  const auto extra = std::make_shared<AtEpochEnd>([](Training& training, Logs& logs) {
    if (training.epoch % 2 == 0) logs.entry("val_extra") = 100 + static_cast<double>(training.epoch + 1);
  });
  model.compile({.optimizer = "sgd", .loss = "mae"});
  for (const int64_t epochs : {7, 8}) {
    model.fit(noise({8, 2}, 1), noise({8, 1}, 2),
              {.epochs = epochs,
               .callbacks = {HtmlReport({path()}), script, extra},
               .initial_epoch = 4,
               .checkpoint_dir = path("kept"),
               .resume = true});
  }
  const std::string page = contents_of(path("report.html"));
  CHECK_CONTAINS(page, "epochs 5 to 8", ">epoch 5: 6<", ">epoch 6: 2<", ">epoch 8: 7<");
  CHECK_CONTAINS(page, "<h2>extra</h2>", ">validation<", ">epoch 5: 105<", ">epoch 7: 107<");
  CHECK_EQ(page.find(">epoch 1:"), std::string::npos);
}
