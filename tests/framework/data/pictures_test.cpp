#include <filesystem>

#include "backends/support/fail.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

std::string sample_file(const std::string& name) { return source_path("tests/framework/files/" + name); }

/// Class folders of flat grey pictures, each of another size.
struct Album : TemporaryFolder {
  void add(const std::string& name, int grey) {
    std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
    save_png(path(name), ops::full({4 + count % 3, 5 + count % 4}, grey));
    ++count;
  }
  int64_t count = 0;
};

}  // namespace

TEST_CASE("every kind of picture reads as Pillow reads it") {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(sample_file("pictures"))) {
    const std::string path = entry.path();
    if (path.ends_with(".npy")) continue;
    CAPTURE(path);
    CHECK_CLOSE(load_image(path), load_npy(path + ".npy"), path.ends_with(".jpg") ? 2.5 / 255 : 0);
    ++count;
  }
  CHECK_EQ(count, 30);
}

TEST_CASE("pictures are resized as Pillow resizes them") {
  const std::string path = sample_file("rough.png");
  for (const ImageOptions& how : {ImageOptions{13, 5, 3, "stretch"}, {4, 4, 3, "crop"}, {7, 7, 3, "pad"}}) {
    CHECK_CLOSE(load_image(path, how), load_npy(sample_file("rough_" + how.fit + ".npy")), 1.5 / 150);
  }
  CHECK_CLOSE(load_image(path, {.data_format = "channels_first"}), ops::move_axis(load_image(path), -1, 0));
  CHECK_EQ(load_image(path, {.channels = 1}).shape(), Shape{10, 14, 1});
  CHECK_ERROR(load_image(path, {.height = 3}), "height and width");
}

TEST_CASE("the filters of Keras and timm give their pixels") {
  const std::string path = sample_file("rough.png");
  for (const std::string filter : {"nearest", "bicubic"}) {
    CHECK_CLOSE(load_image(path, {.height = 13, .width = 5, .interpolation = filter}),
                load_npy(sample_file("rough_" + filter + ".npy")), 0);
  }
  // Without antialiasing, halving takes the mean of each 2 by 2 pixels and no more.
  const Tensor means = ops::mean(ops::reshape(load_image(path).to(DType::float32), {5, 2, 7, 2, 3}), {1, 3});
  CHECK_CLOSE(load_image(path, {.height = 5, .width = 7, .interpolation = "bilinear"}),
              ops::floor(means + 0.5).to(DType::uint8), 0);
}

TEST_CASE("16-bit values are kept on request") {
  for (const std::string extension : {"png", "tif", "pgm"}) {
    const std::string path = sample_file("deep/scan." + extension);
    CHECK_EQ(load_image(path, {.channels = 1, .depth = 16}).to_vector<int>(), std::vector{200, 4095, 40000});
    CHECK_EQ(load_image(path, {.channels = 1}).to_vector<int>(), std::vector{1, 16, 156});
  }
}

TEST_CASE("a declared size past the limit is refused") {
  const TemporaryFolder folder;
  CHECK_ERROR(load_image(folder.write("a.pgm", "P5 900000 900000 255 x")), "900000 by 900000");
  CHECK_EQ(load_image(folder.write("a.pgm", "P2 # two\n2 1 15\n15 5"), {.channels = 1}).to_vector<int>(),
           std::vector{255, 85});
}

TEST_CASE("a picture that is cut off anywhere before its end is an error") {
  const TemporaryFolder folder;
  for (const char* name : {"pictures/palette.png", "pictures/progressive.jpg", "pictures/palette.gif",
                           "pictures/colour.bmp", "pictures/lossless.webp", "pictures/colour.ppm"}) {
    const std::string bytes = contents_of(sample_file(name));
    for (size_t length = 0; length + (std::string_view(name).ends_with(".webp") ? 50 : 2) < bytes.size(); length += 7) {
      CHECK_ERROR(load_image(folder.write("cut", bytes.substr(0, length))), "cut: ");
    }
  }
}

TEST_CASE_FIXTURE(Album, "class folders give labelled pictures of one size, and tell what they skip") {
  add("train/dark/a.PNG", 10), add("train/dark/deeper/b.png", 20), add("train/light/c.png", 200),
      add("val/light/d.png", 210);
  write("train/dark/notes.txt", "x"), write("train/dark/._a.png", "x");
  const DataSplits splits = open_dataset(path(), {.images = {3, 2, 1}});
  CHECK_EQ(splits.training->facts().class_names, std::vector<std::string>{"dark", "light"});
  const Examples all = splits.training->get(0, 3);
  CHECK_EQ(all.x[0].dtype(), DType::uint8);
  CHECK_EQ(all.x[0].shape(), Shape{3, 3, 2, 1});
  CHECK_EQ(ops::sum(all.x[0].to(DType::int64)).item<int64_t>(), 6 * 230);
  CHECK_CLOSE(ops::greater(ops::max(all.x[0], {1, 2, 3}), 100).to(DType::int32), all.y[0]);
  CHECK_EQ(splits.test->get(0, 1).y[0].item<int>(), 1);
  CHECK_CONTAINS(splits.notes.at(0), "skipped 1 file", "notes.txt");

  write("train/light/broken.jpg", "\xFF\xD8\xFF");
  CHECK_ERROR(open_dataset(path()), "light/broken.jpg", "damaged");
  std::filesystem::create_directory(path("train/empty"));
  CHECK_ERROR(open_dataset(path()), "train/empty", "no images");
}

TEST_CASE_FIXTURE(Album, "from class folders to a named prediction and a report, with names as plain text") {
  for (int i = 0; i < 8; ++i)
    add(fmt::format("data/<b>dark/{}.png", i), 5 * i), add(fmt::format("data/=light/{}.png", i), 250 - i);
  add("data/=light/<i>odd.png", 0), add("photo.png", 240);
  write("model.json",
        sequential_json("3, 3, 1", R"({"class_name": "Flatten"}, {"class_name": "Dense", "config": {"units": 2}})"));
  const CommandResult trained = run_tarn(*this,
                                         "train model.json --data data --rescale 0.004 --epochs 60 --learning-rate 0.1 "
                                         "--image-fit crop --output m.keras --log-dir logs");
  REQUIRE_MESSAGE(trained.status == 0, trained.err);
  CHECK_CONTAINS(run_tarn(*this, "predict m.keras photo.png").out, "photo.png: =light 9", "<b>dark ");
  const Model model = load_model(path("m.keras"));
  CHECK_EQ(model.data_facts().images.value_or(ImageOptions()).fit, "crop");
  CHECK_EQ(classify_image(model, path("data/<b>dark/0.png")).at(0).name, "<b>dark");

  const std::string report = contents_of(path("logs/report.html"));
  CHECK_CONTAINS(report, "&#60;b&#62;dark", "&#60;i&#62;odd.png", "data:image/png;base64,", "<svg");
  CHECK_EQ(report.find("<b>dark"), std::string::npos);
  CHECK_CONTAINS(contents_of(path("logs/classes.csv")), "\n'=light,");
}

TEST_CASE("probabilities that are only reshaped get no second softmax") {
  const Sequential model{Input({1, 1, 3}), Conv2D({.filters = 4, .kernel_size = 1, .activation = "softmax"}),
                         Flatten()};
  const Tensor pixel = load_image(sample_file("rough.png"), {1, 1});
  CHECK_EQ(classify_image(model, sample_file("rough.png"))[0].probability,
           doctest::Approx(ops::max(model.predict(ops::expand_dims(pixel, 0))).item()));
}
