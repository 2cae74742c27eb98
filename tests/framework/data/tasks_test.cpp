#include <tarn/tasks.hpp>

#include <cmath>
#include <filesystem>
#include <numbers>

#include "backends/support/fail.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

struct TaskFolder : TemporaryFolder {
  std::string new_file(const std::string& name) const {
    std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
    return path(name);
  }
  void add_grey(const std::string& name, int grey, const Shape& shape = {4, 6}) const {
    save_png(new_file(name), ops::full(shape, grey));
  }

  /// Each sample's targets, by its first input value.
  static std::map<int, std::vector<float>> targets_by_grey(const std::optional<Dataset>& data) {
    std::map<int, std::vector<float>> found;
    for (int64_t row = 0; data && row < data->size(); ++row) {
      const Examples sample = data->get(row, row + 1);
      found[sample.x[0].to_vector<int>()[0]] = sample.y[0].to_vector();
    }
    return found;
  }
  using Targets = std::map<int, std::vector<float>>;

  Dataset training(const std::string& name, const DataOptions& options = {}) const {
    const std::optional<Dataset> data = open_dataset(path(name), options).training;
    if (!data) throw Error("there is no training split");
    return *data;
  }

  CommandResult succeed(const std::string& arguments) const {
    CommandResult result = run_tarn(*this, arguments);
    REQUIRE_MESSAGE(result.status == 0, result.err);
    return result;
  }
};

std::string task_file(const std::string& name) { return source_path("tests/framework/files/" + name); }

}  // namespace

TEST_CASE("a mask is its palette's indices in every format") {
  for (const std::string extension : {"png", "bmp", "gif", "tif"}) {
    CHECK_EQ(load_mask(task_file("masks/palette." + extension)).to_vector<int>(), std::vector{0, 1, 2, 2, 1, 0});
  }
  CHECK_ERROR(load_mask(task_file("rough.png")), "rough.png", "colour");
}

TEST_CASE_FIXTURE(TaskFolder, "images pair with their masks, and every bad pair is named") {
  for (const int i : {1, 2, 3, 4, 5}) add_grey(fmt::format("d/images/a_{}.png", i), i);
  add_grey("d/masks/a_1_mask.png", 2);
  add_grey("d/masks/a_2.png", 0);
  add_grey("d/masks/a_3.png", 1, {6, 4});
  add_grey("d/masks/a_4.png", 7);
  CHECK_ERROR(open_dataset(path("d"), {.class_count = 3}), "3 files", "a_3.png: the mask has 4 by 6",
              "a_4.png: the mask holds 7", "a_5.png: the image has no mask");
  const DataOptions skipping{.images = {1, 1, 1}, .class_count = 3, .skip_unreadable = true};
  CHECK(targets_by_grey(training("d", skipping)) == Targets{{1, {2}}, {2, {0}}});
}

TEST_CASE_FIXTURE(TaskFolder, "masks of 0 and 255 are two classes, unless 255 is ignored") {
  for (const char* split : {"train", "val"}) {
    for (const int grey : {0, 255}) {
      for (const char* kind : {"images", "masks"})
        add_grey(fmt::format("d/{}/{}/{}.png", split, kind, grey), grey, {1, 1});
    }
  }
  CHECK(targets_by_grey(open_dataset(path("d")).validation) == Targets{{0, {0}}, {255, {1}}});
  CHECK(targets_by_grey(training("d", {.ignore_label = 255})) == Targets{{0, {0}}, {255, {255}}});
}

TEST_CASE_FIXTURE(TaskFolder, "an ignored 0 stays apart from the first class of labels from 1") {
  add_grey("d/images/a.png", 0, {1, 3});
  save_mask(new_file("d/masks/a.png"), integers({1, 3}, {0, 1, 2}));
  CHECK(targets_by_grey(training("d", {.class_count = 2, .ignore_label = 0})) == Targets{{0, {-1, 0, 1}}});
  write("m.json",
        sequential_json("1, 3, 1", R"({"class_name": "Conv2D", "config": {"filters": 2, "kernel_size": 1}})"));
  CHECK_EQ(Config::parse(succeed("evaluate m.json --data d --ignore-label 0 --json").out)["accuracy"].as_number(), 0.5);
}

TEST_CASE_FIXTURE(TaskFolder, "the training table names the labels for the tables of other splits") {
  add_grey("d/train/a.png", 1);
  add_grey("d/test/b.png", 2);
  write("d/train.csv", "file,age,weight\na,1,100\n");
  write("d/test.csv", "file,weight,age\nb,200,2\n");
  CHECK(targets_by_grey(open_dataset(path("d")).test) == Targets{{2, {2, 200}}});
  write("d/test.csv", "file,weight\nb,200\n");
  const DataSplits splits = open_dataset(path("d"), {.label_column = "age"});
  CHECK_FALSE(splits.test.has_value());
  CHECK_EQ(training("d", {.label_column = "age"}).facts().label_columns, std::vector<std::string>{"age"});
  write("d/test.csv", "file,age,weight\ntest/b.png,2,200\ntest/a.png,3,300\n");
  CHECK_ERROR(open_dataset(path("d")), "test/a.png: line 3", "no such file");
}

TEST_CASE_FIXTURE(TaskFolder, "segmentation goes from folders to scores, a report and masks of each image's size") {
  // The model's classes are the brightest channel, which is right but for the last pixel.
  write("m.json", sequential_json("2, 2, 3", R"({"class_name": "Softmax"}, {"class_name": "Identity"})"));
  const Tensor classes = integers({2, 2}, {0, 1, 2, 2});
  save_png(new_file("d/images/<a>.png"), 9 * ops::one_hot(classes, 3));
  save_mask(new_file("d/masks/<a>.png"), integers({2, 2}, {0, 255, 2, 0}));
  CHECK_CONTAINS(run_tarn(*this, "evaluate m.json --data d").err, "holds 255", "--ignore-label");
  const Config logs = Config::parse(succeed("evaluate m.json --data d --ignore-label 255 --json").out);
  CHECK_EQ(logs["accuracy"].as_number(), doctest::Approx(2.0 / 3));
  CHECK_EQ(logs["mean_iou"].as_number(), doctest::Approx(0.5));

  const Tensor large = ops::repeat(ops::repeat(classes, 3, 0), 2, 1);
  save_png(new_file("new/inner/b.png"), 200 * ops::one_hot(large, 3));
  succeed("predict m.json new --output out/");
  CHECK_CLOSE(load_mask(path("out/inner/b.png")), large.to(DType::uint8), 0);
  CHECK_CONTAINS(run_tarn(*this, "predict m.json new --output new/").err, "would overwrite the input");

  write("c.json",
        sequential_json("2, 2, 3", R"({"class_name": "Conv2D", "config": {"filters": 3, "kernel_size": 1}})"));
  succeed(
      "train c.json --data d --ignore-label 255 --class-weight balanced --augment flip --log-dir logs --output "
      "c.keras");
  CHECK_CONTAINS(contents_of(path("logs/report.html")), "Intersection over union", "&#60;a&#62;.png");
  CHECK_CONTAINS(contents_of(path("logs/classes.csv")), "Class,IoU,Pixels\n0,", ",2\n");
  CHECK(load_model(path("c.keras")).data_facts().ignore_label == 255);
}

TEST_CASE_FIXTURE(TaskFolder, "a model from picture to picture learns its targets, and writes them") {
  for (const int grey : {40, 200}) {
    add_grey(fmt::format("d/images/{}.png", grey), grey);
    add_grey(fmt::format("d/targets/{}.png", grey), 255 - grey);
  }
  write("m.json", sequential_json("4, 6, 1", R"({"class_name": "Rescaling", "config": {"scale": 0.01, "offset": -1}},
      {"class_name": "Conv2D", "config": {"filters": 1, "kernel_size": 1, "activation": "sigmoid"}})"));
  succeed("train m.json --data d --epochs 200 --learning-rate 0.1 --output m.keras");
  add_grey("a.png", 40, {9, 5});
  succeed("predict m.keras a.png --output out/");
  CHECK_CLOSE(load_image(path("out/a.png"), {.channels = 1}), ops::full({9, 5, 1}, 215).to(DType::uint8), 0.02);
}

TEST_CASE_FIXTURE(TaskFolder, "a table gives images their classes, several labels or numbers") {
  for (const int i : {0, 1, 2}) add_grey(fmt::format("d/images/{}.png", i), i);
  const auto read = [&](const std::string& table, const DataOptions& options = {}) {
    write("d/labels.csv", table);
    return targets_by_grey(training("d", options));
  };
  CHECK(read("id,label\n2,cat\n0,dog\n1,cat\n") == Targets{{0, {1}}, {1, {0}}, {2, {0}}});
  CHECK(read(",id,label\n0,2,1\n1,0,2\n2,1,0\n") == Targets{{0, {2}}, {1, {0}}, {2, {1}}});
  CHECK(read("C:\\x\\images\\0.png;0,5\n1.png;2,25\n") == Targets{{0, {0.5}}, {1, {2.25}}});
  CHECK(read("file,a,b\n0.png,1,0\n1.png,True,1\n") == Targets{{0, {1, 0}}, {1, {1, 1}}});
  CHECK(read("file,tags\n0.png,sky sea\n1.png,sky\n2.png,\n", {.label_separator = ' '}) ==
        Targets{{0, {1, 1}}, {1, {0, 1}}, {2, {0, 0}}});
  CHECK_ERROR(read("9.png,cat\n0.png,dog\n8.png,dog\n"), "9.png: line 1", "8.png: line 3", "no such file");
  CHECK_ERROR(read("file,label\n0.png,cat\n0.png,dog\n"), "lines 2 and 3");
  CHECK_ERROR(read("id,label\nlost,cat\n0,dog\n"), "lost: line 2");
  CHECK(read("id,label\n1,\n0,dog\n", {.drop_missing = true}) == Targets{{0, {0}}});
  CHECK_ERROR(read("file,label\n../x.png,cat\n"), "no column names any image");
}

TEST_CASE_FIXTURE(TaskFolder, "class folders win over a table, unless a label flag is given") {
  add_grey("d/a/x.png", 1);
  add_grey("d/b/y.png", 2);
  write("d/ages.csv", "file,age\nx.png,30\ny.png,40\n");
  CHECK(targets_by_grey(training("d")) == Targets{{1, {0}}, {2, {1}}});
  CHECK(targets_by_grey(training("d", {.label_column = "age"})) == Targets{{1, {30}}, {2, {40}}});

  write("m.json",
        sequential_json("4, 6, 1", R"({"class_name": "Flatten"}, {"class_name": "Dense", "config": {"units": 1}})"));
  succeed("train m.json --data d --label-column age --log-dir logs --output m.keras");
  CHECK_CONTAINS(contents_of(path("logs/report.html")), "Predictions against targets", "x.png");
  CHECK_CONTAINS(succeed("predict m.keras d/a --json").out, "values");
  succeed("export m.keras --output m.onnx");
  CHECK_CONTAINS(succeed("predict m.onnx d/a --json").out, "values");
}

TEST_CASE_FIXTURE(TaskFolder, "sounds are mixed down, resampled, and cut or padded") {
  const Tensor tone = 0.4 * ops::sin(ops::arange(3200).to(DType::float32) * (2 * std::numbers::pi * 440 / 16000));
  for (const std::string name : {"tone.wav", "tone.flac", "tone.ogg"}) {
    CAPTURE(name);
    const Tensor sound = load_sound(task_file("sounds/" + name), {.sample_rate = 16000, .length = 4000});
    CHECK_CLOSE(sound[Slice{400, 2800}], tone[Slice{400, 2800}], name.ends_with("ogg") ? 0.08 : 0.001);
    CHECK_EQ(ops::max(ops::abs(sound[Slice{3200, 4000}])).item(), 0);
    std::filesystem::copy_file(task_file("sounds/" + name), new_file("d/" + name.substr(5) + "/" + name));
  }
  CHECK_EQ(training("d", {.sounds = {8000, 500}}).get(0, 3).x[0].shape(), Shape{3, 500});
  write("d/wav/empty.wav", "");
  write("d/wav/header.wav", contents_of(task_file("sounds/tone.wav")).substr(0, 44));
  write("d/flac/cut.flac", contents_of(task_file("sounds/tone.flac")).substr(0, 300));
  CHECK_ERROR(open_dataset(path("d")), "3 files", "empty.wav: the file is empty",
              "header.wav: the sound has no samples", "cut.flac");
}

TEST_CASE_FIXTURE(TaskFolder, "a table's missing values and categories are refused, or dealt with and remembered") {
  write("t.csv", "size,color,label\n1,red,0\nNA,blue,1\n3,red,1\n8,,0\n");
  const auto inputs = [&](DataOptions options) {
    options.one_hot = {"color"};
    const Dataset data = training("t.csv", options);
    return data.get(0, data.size()).x[0].to(DType::float32);
  };
  CHECK_ERROR(open_dataset(path("t.csv")), "line 2", "--one-hot 2");
  CHECK_ERROR(inputs({}), "line 3", "--fill-missing", "--drop-missing");
  CHECK_CLOSE(inputs({.fill_missing = "median"}), floats({4, 3}, {1, 0, 1, 3, 1, 0, 3, 0, 1, 8, 0, 0}));
  CHECK_CLOSE(inputs({.drop_missing = true, .standardize = true}), floats({2, 2}, {-1, 1, 1, 1}));

  write("m.json", sequential_json("3", R"({"class_name": "Dense", "config": {"units": 2}})"));
  succeed("train m.json --data t.csv --one-hot color --fill-missing mean --standardize --output m.keras");
  write("new.csv", "color,size\nblue,?\nred,5\n");
  succeed("predict m.keras --x new.csv --output out.npy");
  const auto deviation = static_cast<float>(std::sqrt(26.0 / 3));
  CHECK_CLOSE(load_npy(path("out.npy")),
              load_model(path("m.keras")).predict(floats({2, 3}, {0, 1, 0, 1 / deviation, 0, 1})));
  write("new.csv", "color,size\ngreen,1\n");
  CHECK_CONTAINS(run_tarn(*this, "predict m.keras --x new.csv --output out.npy").err, "line 2",
                 "'green' is none of the categories");
}

TEST_CASE_FIXTURE(TaskFolder, "labels of -1 and 1 become classes, and the model remembers them") {
  const Tensor x = floats({4, 1}, {-2, 2, -1, 1});
  const Sequential model{Input({1}), Dense({.units = 1, .activation = "sigmoid"})};
  model.compile({.optimizer = SGD({.learning_rate = 1}), .loss = "binary_crossentropy", .metrics = {"accuracy"}});
  model.fit(x, integers({4}, {-1, 1, -1, 1}), {.epochs = 20});
  model.save(path("m.keras"));
  const Model loaded = load_model(path("m.keras"));
  CHECK_EQ(loaded.evaluate(floats({1, 1}, {-3}), integers({1}, {-1}))["accuracy"], 1);
  CHECK_ERROR(loaded.evaluate(x, integers({4}, {0, 1, 0, 1})), "row 0: the label is 0", "-1, 1");
  loaded.fit(x, integers({4}, {0, 1, 0, 1}));
  CHECK(loaded.data_facts().label_values.empty());
}
