// Which folders and arrays are splits, and which are classes.

#include <filesystem>

#include "framework/formats/zip_file.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

using Names = std::vector<std::string>;

struct Download : TemporaryFolder {
  void add(const std::string& folder, int count = 1) const {
    std::filesystem::create_directories(path("d/" + folder));
    for (int i = 0; i < count; ++i)
      save_png(path("d/" + folder + "/" + std::to_string(i) + ".png"), ops::full({2, 2}, i));
  }

  /// `count` cats and as many dogs.
  void add_pets(const std::string& folder, int count) const {
    add(folder + "/cat", count);
    add(folder + "/dog", count);
  }

  DataSplits open(const DataOptions& options = {}) const { return open_dataset(path("d"), options); }

  /// An archive with arrays of these names and lengths.
  DataSplits open_archive(const std::vector<std::pair<std::string, int64_t>>& arrays) const {
    std::vector<std::string> contents;
    for (const auto& [name, length] : arrays) {
      save_npy(path("array.npy"), ops::arange(length));
      contents.push_back(contents_of(path("array.npy")));
    }
    std::vector<std::pair<std::string, std::string_view>> members;
    for (size_t i = 0; i < arrays.size(); ++i) members.emplace_back(arrays[i].first + ".npy", contents[i]);
    return open_dataset(write("data.npz", zip_bytes(members)));
  }
};

/// Of the training, validation and test splits.
std::vector<int64_t> split_sizes(const DataSplits& splits) {
  const auto size = [](const std::optional<Dataset>& data) { return data ? data->size() : 0; };
  return {size(splits.training), size(splits.validation), size(splits.test)};
}

std::string joined_notes(const DataSplits& splits) {
  std::string text;
  for (const std::string& note : splits.notes) text += note + "\n";
  return text;
}

}  // namespace

TEST_CASE("split folders have any usual name, and may lie in wrappers") {
  for (const Names& folders : std::vector<Names>{{"train", "val", "test"},
                                                 {"Training", "Validation", "Testing"},
                                                 {"training_set/training_set", "valid_set", "test_set/test_set"},
                                                 {"seg_train/seg_train", "seg_val", "seg_test/seg_test"},
                                                 {"archive/x ray/TRAIN", "archive/x ray/dev", "archive/x ray/test1"},
                                                 {"trainData", "eval", "testData"}}) {
    CAPTURE(folders[0]);
    const Download data;
    data.add_pets(folders[0], 3);
    data.add_pets(folders[1], 2);
    data.add_pets(folders[2], 1);
    const DataSplits splits = data.open();
    CHECK_EQ(split_sizes(splits), std::vector<int64_t>{6, 4, 2});
    CHECK_EQ(splits.training->facts().class_names, Names{"cat", "dog"});
  }
}

TEST_CASE_FIXTURE(Download, "a wrapper is no class, whatever lies beside it") {
  add_pets("PetImages", 2);
  add("__MACOSX/PetImages/cat");
  write("d/readme.txt", "pets");
  CHECK_EQ(open().training->facts().class_names, Names{"cat", "dog"});
  CHECK_EQ(split_sizes(open()), std::vector<int64_t>{4, 0, 0});
}

TEST_CASE_FIXTURE(Download, "a split without labels is skipped, and a lone validation split is the test split too") {
  add_pets("train", 3);
  add_pets("valid", 2);
  add("test", 5);
  add("test2/unknown", 5);
  add("seg_pred/seg_pred", 5);
  CHECK_EQ(split_sizes(open()), std::vector<int64_t>{6, 4, 4});
  CHECK_CONTAINS(joined_notes(open()), "d/test: ", "d/test2: ", "no labels", "d/seg_pred: ");
}

TEST_CASE_FIXTURE(Download, "a class may be named like a split") {
  for (const char* name : {"bus", "test_tube", "train", "valid"}) add(name);
  CHECK_EQ(open().training->facts().class_names, Names{"bus", "test_tube", "train", "valid"});
}

TEST_CASE_FIXTURE(Download, "splits of loose pictures are refused, unless they are named as classes") {
  add("train");
  add("test");
  CHECK_ERROR(open(), "d/train", "no labels", "--class-names");
  CHECK_EQ(split_sizes(open({.class_names = {"train", "test"}})), std::vector<int64_t>{2, 0, 0});
}

TEST_CASE_FIXTURE(Download, "one error names the unreadable pictures of every split") {
  add_pets("train", 1);
  add_pets("test", 1);
  write("d/train/cat/!first.png", "<html>");
  write("d/train/dog/empty.jpg", "");
  write("d/test/dog/last.jpg", "\xFF\xD8\xFF");
  CHECK_ERROR(open(), "3 files", "!first.png", "empty.jpg", "last.jpg");
}

TEST_CASE_FIXTURE(Download, "evaluate prints the classes, and takes the test split, or else the validation split") {
  add_pets("train", 3);
  add_pets("val", 2);
  write("model.json",
        sequential_json("2, 2, 1", R"({"class_name": "Flatten"}, {"class_name": "Dense", "config": {"units": 2}})"));
  CHECK_CONTAINS(run_tarn(*this, "evaluate model.json --data d").err,
                 "training: 6 samples in 2 classes: cat (3), dog (3)", "on the validation split");
  add_pets("test", 1);
  CHECK_CONTAINS(run_tarn(*this, "evaluate model.json --data d").err, "cat (1), dog (1)", "on the test split");
}

TEST_CASE_FIXTURE(Download, "an archive's arrays have splits as folders do") {
  CHECK_EQ(split_sizes(open_archive(
               {{"X_train", 5}, {"y_train", 5}, {"val_images", 3}, {"val_labels", 3}, {"x_test", 2}, {"y_test", 2}})),
           std::vector<int64_t>{5, 3, 2});
  const DataSplits splits = open_archive({{"x", 5}, {"y", 5}, {"x_valid", 3}, {"y_valid", 3}, {"x_test", 2}});
  CHECK_EQ(split_sizes(splits), std::vector<int64_t>{5, 3, 3});
  CHECK_CONTAINS(joined_notes(splits), "x_test", "no labels");
}

TEST_CASE_FIXTURE(Download, "a copy of the classes beside them is no class") {
  add_pets(".", 1);
  add_pets("pets", 1);
  CHECK_EQ(open().training->facts().class_names, Names{"cat", "dog"});
  CHECK_CONTAINS(joined_notes(open()), "d/pets: ");
}

TEST_CASE_FIXTURE(Download, "splits inside the classes get a warning") {
  for (const char* name : {"cat/train", "cat/test", "dog/train", "dog/test"}) add(name);
  CHECK_CONTAINS(joined_notes(open()), "warning", "read as one split");
}
