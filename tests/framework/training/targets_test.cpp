// Labels of either form, and metrics on logits.
#include <cmath>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;
using doctest::Approx;

namespace {

/// The scores of a model that returns its input.
Logs scores_of(const Tensor& outputs, const Tensor& labels, const Loss& loss, const std::vector<Metric>& metrics) {
  const Sequential model{Input(outputs.shape().from(1)), Identity()};
  model.compile({.loss = loss, .metrics = metrics});
  return model.evaluate(outputs, labels);
}

}  // namespace

TEST_CASE("class numbers and one-hot rows each serve every loss and metric") {
  const Tensor p = floats({2, 3}, {0.7F, 0.2F, 0.1F, 0.1F, 0.6F, 0.3F});
  const std::vector<Metric> metrics{"accuracy",
                                    "categorical_accuracy",
                                    "sparse_categorical_accuracy",
                                    "mae",
                                    Precision(),
                                    TopKCategoricalAccuracy({.k = 2, .name = "top"})};
  for (const Tensor& labels : {integers({2}, {0, 2}), floats({2, 1}, {0, 2}), floats({2, 3}, {1, 0, 0, 0, 0, 1})}) {
    for (const char* loss : {"categorical_crossentropy", "sparse_categorical_crossentropy"}) {
      const Logs logs = scores_of(p, labels, loss, metrics);
      CHECK_EQ(logs["loss"], Approx(-std::log(0.7 * 0.3) / 2));
      for (const char* name : {"accuracy", "categorical_accuracy", "sparse_categorical_accuracy", "precision"})
        CHECK_EQ(logs[name], 0.5);
      CHECK_EQ(logs["top"], 1);
      CHECK_EQ(logs["mae"], Approx((0.6 + 1.4) / 6));
    }
    CHECK_EQ(scores_of(p, labels, "bce", {})["loss"], Approx(-std::log(0.7 * 0.8 * 0.9 * 0.9 * 0.4 * 0.3) / 6));
  }
}

TEST_CASE("labels are converted along the loss's axis") {
  const Tensor p = floats({1, 2, 3}, {0.5F, 0.25F, 0.1F, 0.5F, 0.75F, 0.9F});
  const Logs logs = scores_of(p, integers({1, 3}, {0, 0, 1}), CategoricalCrossentropy({.axis = 1}), {});
  CHECK_EQ(logs["loss"], Approx(-std::log(0.5 * 0.25 * 0.9) / 3));
}

TEST_CASE("labels that name no class are not converted") {
  const Tensor p = ops::full({2, 2}, 0.5);
  CHECK_ERROR(scores_of(p, integers({2}, {2, 2}), "categorical_crossentropy", {}), "row 0", "0 to 1");
  CHECK_ERROR(scores_of(p, floats({2, 2}, {1, 0, 0.4F, 0.6F}), "sparse_categorical_crossentropy", {}), "row 1",
              "not one-hot");
  CHECK_ERROR(scores_of(p, integers({2}, {0, 1}), "mse", {}), "the targets have shape (2,)");
}

TEST_CASE("a metric that needs probabilities gets them when the loss takes logits") {
  const Tensor logits = floats({4, 1}, {-2, -0.3F, -1, 0.2F});
  const Tensor truth = floats({4, 1}, {0, 0, 1, 1});
  const Logs binary =
      scores_of(logits, truth, BinaryCrossentropy({.from_logits = true}),
                {AUC(), Recall(), Precision({.thresholds = 0.2}), AUC({.name = "told", .from_logits = true}),
                 Recall({.thresholds = 0, .name = "at_zero"}), "binary_crossentropy"});
  CHECK_EQ(binary["auc"], Approx(0.75));  // Three of the four pairs are in the right order.
  CHECK_EQ(binary["told"], Approx(0.75));
  CHECK_EQ(binary["recall"], 0.5);
  CHECK_EQ(binary["at_zero"], 0.5);
  CHECK_EQ(binary["precision"], Approx(2.0 / 3));  // sigmoid(-1) is 0.27, and sigmoid(-2) is 0.12.
  CHECK_EQ(binary["binary_crossentropy"], Approx(binary["loss"]));

  // The softmax of either row is (0.88, 0.12).
  const Logs classes = scores_of(floats({2, 2}, {-1, -3, 7, 5}), integers({2}, {0, 0}),
                                 SparseCategoricalCrossentropy({.from_logits = true}), {Precision(), Recall()});
  CHECK_EQ(classes["precision"], 1);
  CHECK_EQ(classes["recall"], 1);
}

TEST_CASE("the program cuts logits at 0, and says when a metric may misread the output") {
  const TemporaryFolder folder;
  const Sequential model{Input({1}), Identity()};
  folder.write("plain.json", model.to_json());
  model.compile({.loss = BinaryCrossentropy({.from_logits = true}), .metrics = {"accuracy"}});
  folder.write("compiled.json", model.to_json());
  save_npy(folder.path("x.npy"), floats({2, 1}, {-1, 0.2F}));
  save_npy(folder.path("y.npy"), integers({2}, {0, 1}));
  const std::string data = " --x x.npy --y y.npy --json";
  const Config scores = Config::parse(run_tarn(folder, "evaluate plain.json --metric binary_accuracy" + data).out);
  CHECK_EQ(scores["binary_accuracy"].as_number(), 1);
  CHECK_CONTAINS(run_tarn(folder, "evaluate compiled.json" + data).err, "warning: accuracy cuts the logits at 0.5");
  CHECK_CONTAINS(run_tarn(folder, "evaluate plain.json --loss mse --metric auc" + data).err,
                 "warning: auc expects probabilities");
}
