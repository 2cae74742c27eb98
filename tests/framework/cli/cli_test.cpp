#include <filesystem>

#include "backends/support/fail.hpp"
#include "framework/formats/zip_file.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// A folder with a model of three classes, and data for it.
struct Workspace : TemporaryFolder {
  Workspace() {
    write("model.json", sequential_json("5", R"({"class_name": "Dense", "config": {"units": 3}})"));
    const Tensor x = noise({60, 5}, 1);
    save_npy(path("x.npy"), x);
    save_npy(path("y.npy"), ops::argmax(ops::slice_axis(x, 1, {0, 3})));
  }

  CommandResult run(const std::string& arguments) const { return run_tarn(*this, arguments); }
  Config json(const std::string& arguments) const {
    const CommandResult result = run(arguments + " --json");
    REQUIRE_MESSAGE(result.status == 0, result.err);
    return Config::parse(result.out);
  }
};

}  // namespace

TEST_CASE_FIXTURE(Workspace, "summary gives the demo model's counts") {
  const Config result = json("summary " TARN_SOURCE_DIR "/examples/models/fashion.json");
  CHECK_EQ(result["total_params"].as_integer(), 9 * (16 + 16 * 32 + 32 * 64) + 4 * (16 + 32 + 64) + 577 * 10);
  CHECK_EQ(result["output_shapes"].dump(), "[[null, 10]]");
  CHECK_EQ(json("summary model.json --input-shape None,7")["output_shapes"].dump(), "[[null, null, 3]]");
}

TEST_CASE_FIXTURE(Workspace, "train says what it picks, learns, and repeats exactly") {
  const std::string command =
      "train model.json --x x.npy --y y.npy --epochs 30 --learning-rate 0.1 --validation-split 0.2";
  const CommandResult result = run(command);
  CHECK_CONTAINS(result.err, "using the loss sparse_categorical_crossentropy, from logits");
  CHECK_CONTAINS(result.err, "Epoch 30/30  loss ");
  const Config history = json(command)["history"];
  CHECK_GT(history["accuracy"].items().back().as_number(), 0.9);
  CHECK_EQ(history["val_accuracy"].items().size(), 30);
  CHECK(json(command)["history"] == history);
  CHECK(json(command + " --seed 1")["history"] != history);
}

TEST_CASE_FIXTURE(Workspace, "predict and evaluate agree, and say that the weights are random") {
  CHECK_CONTAINS(run("predict model.json --x x.npy --output out.npy --rescale 3").err, "holds no weights");
  const Tensor losses = ops::softmax_cross_entropy(load_npy(path("out.npy")), load_npy(path("y.npy")));
  const Config result = json("evaluate model.json --x x.npy --y y.npy --rescale 3 --device reference");
  CHECK_EQ(result["loss"].as_number(), doctest::Approx(ops::mean(losses).item<double>()));
}

TEST_CASE_FIXTURE(Workspace, "gradient writes the input's gradient, or draws it") {
  write("pool.json", sequential_json("4, 1", R"({"class_name": "MaxPooling1D"}, {"class_name": "Flatten"})"));
  save_npy(path("x.npy"), floats({2, 4}, {1, 2, 4, 3, 9, 0, 0, 1}));
  save_npy(path("g.npy"), floats({2, 2}, {5, 6, 7, 8}));
  json("gradient pool.json --x x.npy --upstream g.npy --output dx.npy --batch-size 1");
  CHECK_CLOSE(load_npy(path("dx.npy")), floats({2, 4, 1}, {0, 5, 6, 0, 7, 0, 0, 8}));
  json("gradient pool.json --x x.npy --output dx.npy");
  CHECK_CLOSE(load_npy(path("dx.npy")), floats({2, 4, 1}, {0, 0, 1, 0, 1, 0, 0, 0}));
  json("gradient pool.json --x x.npy --output dx.png");
  CHECK(contents_of(path("dx.png")).starts_with("\x89PNG"));
  CHECK_CONTAINS(run("gradient pool.json --x x.npy --upstream x.npy --output dx.npy").err, "(2, 4); expected (2, 2)");
}

TEST_CASE_FIXTURE(Workspace, "gradcheck reports each layer and the model") {
  const Config result = json("gradcheck model.json --rescale 2");
  CHECK(result["passed"].as_bool());
  CHECK_EQ(result["layers"].items().size(), 2);
  CHECK_EQ(result["model"]["tensors"].items().size(), 3);
}

TEST_CASE_FIXTURE(Workspace, "bench and devices report") {
  CHECK_GT(json("bench model.json --mode gradient --seconds 0")["median_ms"].as_number(), 0);
  CHECK_GT(json("bench model.json --mode train --seconds 0")["median_ms"].as_number(), 0);
  CHECK_CONTAINS(run("bench model.json --mode predict --seconds 0 --profile").out, "matmul, product (N, 5)");
  CHECK_CONTAINS(run("devices --threads 3").out, "3 threads");
}

TEST_CASE_FIXTURE(Workspace, "bad input exits with 1 and bad usage with 2") {
  write("broken.json", "{\"class_name\": ");
  const CommandResult broken = run("summary broken.json");
  CHECK_EQ(broken.status, 1);
  CHECK_CONTAINS(broken.err, "broken.json: malformed JSON at line 1");
  const CommandResult swapped = run("train model.json --x y.npy --y x.npy");
  CHECK_EQ(swapped.status, 1);
  CHECK_CONTAINS(swapped.err, "x = y.npy, y = x.npy: x has shape (60,), but the model expects (None, 5)");
  CHECK_EQ(run("predict model.json --x x.npy --output missing/out.npy").status, 1);
  for (const char* usage : {"", "train model.json", "train model.json --x x.npy", "bench model.json --batch-size 0",
                            "summary model.json --input-shape a"}) {
    CHECK_EQ(run(usage).status, 2);
  }
}

TEST_CASE_FIXTURE(Workspace, "a cross-entropy takes logits under any of its names") {
  const std::string command = "evaluate model.json --x x.npy --y y.npy --loss ";
  CHECK(json(command + "SparseCategoricalCrossentropy") == json(command + "sparse_categorical_crossentropy"));
  CHECK_CONTAINS(run(command + R"('{"class_name": "SparseCategoricalCrossentropy"}')").err, "expects probabilities");
}

TEST_CASE_FIXTURE(Workspace, "no setting is lost in silence") {
  const std::string train = "train model.json --x x.npy --y y.npy ";
  CHECK_CONTAINS(run(train + R"(--optimizer '{"class_name": "SGD", "momentum": 0.9}')").err, "'momentum'", "'config'");
  CHECK_CONTAINS(run(train + R"(--optimizer '{"class_name": "SGD", "config": {"beta_1": 0.9}}')").err, "warning",
                 "beta_1");
  write("flat.json", sequential_json("4, 1", R"({"class_name": "MaxPooling1D", "pool_size": 4})"));
  CHECK_CONTAINS(run("summary flat.json").err, "'pool_size'");
  for (const char* flags : {"--output m.onnx", "--monitor loss", "--monitor-mode max", "--label-column 1"})
    CHECK_EQ(run(train + flags).status, 2);
  CHECK_EQ(run("predict model.json --x x.npy --output y.json").status, 2);
}

TEST_CASE_FIXTURE(Workspace, "a model of one unit refuses three classes, and a softmax") {
  for (const auto& [activation, message] : {std::pair{"sigmoid", "labels from 0 to 1"}, {"softmax", "use a sigmoid"}}) {
    write("one.json", sequential_json("5", R"({"class_name": "Dense", "config": {"units": 1, "activation": ")" +
                                               std::string(activation) + "\"}}"));
    CHECK_CONTAINS(run("train one.json --x x.npy --y y.npy").err, message);
  }
}

TEST_CASE_FIXTURE(Workspace, "after early stopping, the result is that of the saved weights") {
  const std::string command =
      "train model.json --x x.npy --y y.npy --validation-split 0.2 --epochs 99 --optimizer sgd --learning-rate 50 "
      "--early-stopping 2";
  std::vector<double> losses;
  from_config(json(command)["history"]["val_loss"], losses);
  CHECK_CONTAINS(run(command).out, fmt::format("val_loss {:.4f}", losses.at(losses.size() - 3)));
}

TEST_CASE_FIXTURE(Workspace, "the best epoch follows the metric, or --monitor-mode") {
  const std::string command =
      "train model.json --x x.npy --y y.npy --epochs 6 --learning-rate 0.1 --early-stopping 9 --output kept.keras "
      R"(--save-best best.keras --metric '{"class_name": "SparseCategoricalAccuracy", "config": {"name": "hits"}}' )"
      "--monitor hits";
  std::vector<double> hits;
  from_config(json(command)["history"]["hits"], hits);
  REQUIRE_LT(hits.front(), hits.back());
  for (const auto& [flag, best] : {std::pair{"", std::max_element(hits.begin(), hits.end())},
                                   {" --monitor-mode min", std::min_element(hits.begin(), hits.end())}}) {
    const CommandResult result = run(command + flag);
    CHECK_CONTAINS(result.err, fmt::format("kept the weights of epoch {} of 6", best - hits.begin() + 1));
    CHECK_CONTAINS(result.out, fmt::format("hits {:.4f}", *best));
    CHECK_EQ(result.err.find("warning"), std::string::npos);
    CHECK_CLOSE(load_model(path("kept.keras")).get_weights()[0], load_model(path("best.keras")).get_weights()[0], 0);
  }
}

TEST_CASE_FIXTURE(Workspace, "choosing by the test split gets a warning") {
  const std::string x = contents_of(path("x.npy"));
  const std::string y = contents_of(path("y.npy"));
  write("d.npz", zip_bytes({{"x_train.npy", x}, {"y_train.npy", y}, {"x_test.npy", x}, {"y_test.npy", y}}));
  const auto warns = [&](const std::string& flags) {
    const CommandResult result = run("train model.json --data d.npz " + flags);
    REQUIRE_MESSAGE(result.status == 0, result.err);
    return result.err.find("comes from the test split") != std::string::npos;
  };
  for (const char* flags : {"--early-stopping 1", "--reduce-lr 1", "--save-best b.keras"}) CHECK(warns(flags));
  for (const char* flags : {"", "--early-stopping 1 --monitor loss", "--early-stopping 1 --validation-split 0.2"})
    CHECK_FALSE(warns(flags));
}

TEST_CASE_FIXTURE(Workspace, "the validation split comes before the test split") {
  const std::string x = contents_of(path("x.npy"));
  const std::string y = contents_of(path("y.npy"));
  save_npy(path("other.npy"), noise({60, 5}, 7));
  write("d.npz", zip_bytes({{"x_train.npy", x},
                            {"y_train.npy", y},
                            {"x_test.npy", x},
                            {"y_test.npy", y},
                            {"x_val.npy", contents_of(path("other.npy"))},
                            {"y_val.npy", y}}));
  const CommandResult result = run("train model.json --data d.npz --early-stopping 1 --output m.keras --json");
  CHECK_EQ(result.err.find("warning"), std::string::npos);
  CHECK_EQ(Config::parse(result.out)["history"]["val_loss"].items().at(0).as_number(),
           doctest::Approx(json("evaluate m.keras --x other.npy --y y.npy")["loss"].as_number()));
}

TEST_CASE_FIXTURE(Workspace, "a last step that overflows the weights saves no model") {
  save_npy(path("x.npy"), noise({60, 5}, 1) * 1e4);
  const std::string command =
      "train model.json --x x.npy --y y.npy --optimizer sgd --learning-rate 1e37 --batch-size 60 ";
  for (const char* flags : {"--output m.keras", "--save-best m.keras", "--checkpoint-dir ."})
    CHECK_EQ(run(command + flags).status, 1);
  CHECK_FALSE(std::filesystem::exists(path("m.keras")));
  CHECK_FALSE(std::filesystem::exists(path("checkpoint.tarn")));
}
