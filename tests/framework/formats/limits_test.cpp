#include "backends/support/fail.hpp"
#include "framework/formats/zip_file.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

std::string with_bytes(std::string bytes, size_t place, const std::string& others) {
  return bytes.replace(place, others.size(), others);
}

struct Capped : TemporaryFolder {
  /// The message of a command that must refuse its input within 1 GB, which AddressSanitizer alone would exceed.
  std::string refusal(const std::string& arguments) const {
    const CommandResult result = run_tarn(*this, arguments + " --threads 1", is_sanitized ? "" : "ulimit -v 1048576;");
    CHECK_EQ(result.status, 1);
    return result.err;
  }
  std::string dense(const std::string& inputs, const std::string& units) const {
    return write("dense.json",
                 sequential_json(inputs, R"({"class_name": "Dense", "config": {"units": )" + units + "}}"));
  }
};

}  // namespace

TEST_CASE_FIXTURE(Capped, "a config that is too long, too deep or of too many layers is refused") {
  CHECK_CONTAINS(refusal("summary " + write("long.json", std::string((64 << 20) + 1, ' '))), "long.json", "64 MiB");
  CHECK_CONTAINS(refusal("summary " + write("deep.json", std::string(1'000'000, '['))), "deep.json", "200");
  const std::string relu = R"({"class_name": "ReLU"})";
  CHECK_CONTAINS(refusal("summary " + write("many.json", sequential_json("1", repeated(relu + ",", 99'999) + relu))),
                 "100000");
}

TEST_CASE_FIXTURE(Capped, "a tensor that overflows or exceeds the memory is refused") {
  CHECK_CONTAINS(refusal("summary " + dense("4000000000", "4000000000")), "Dense", "overflow");
  CHECK_CONTAINS(refusal("export --output m.keras " + dense("4000000", "4000000")), "(4000000, 4000000)", "memory");
  CHECK_CONTAINS(refusal("bench --batch-size 2000000000 " + dense("100000", "1")), "memory");
}

TEST_CASE_FIXTURE(Capped, "a declared size that its file cannot hold is refused") {
  const std::string model = dense("4", "2");
  const std::string archive = zip_bytes({{"config.json", contents_of(model)}, {"model.weights.h5", "short"}});
  const size_t listed_size = archive.rfind("PK\1\2") + 24;
  CHECK_CONTAINS(refusal("summary " + write("m.keras", with_bytes(archive, listed_size, "\xF0\xFF\xFF\x7F"))),
                 "model.weights.h5", "2147483632");

  save_npy(path("x.npy"), noise({1, 4}, 1));
  const std::string npy = contents_of(path("x.npy"));
  write("x.npy", with_bytes(npy, npy.find("(1, 4)"), "(900000000, 4)}"));
  CHECK_CONTAINS(refusal("predict --x x.npy --output y.npy " + model), "x.npy", "900000000");

  write("train-images-idx3-ubyte", std::string("\0\0\x08\2\x7F\0\0\0\0\0\0\4", 12));
  write("train-labels-idx1-ubyte", std::string("\0\0\x08\1\x7F\0\0\0", 8));
  CHECK_CONTAINS(refusal("train --data . " + model), "train-images", "2130706432");

  const std::string jpeg = contents_of(source_path("tests/framework/files/pictures/grey.jpg"));
  write("huge.jpg", with_bytes(jpeg, jpeg.find("\xFF\xC0") + 5, "\xF0\x01\xF0\x01"));
  write("images.json", sequential_json("2, 2, 1", R"({"class_name": "Flatten"})"));
  CHECK_CONTAINS(refusal("predict images.json huge.jpg"), "huge.jpg", "61441 by 61441");
}

TEST_CASE_FIXTURE(Capped, "weights that lie in another file, or outgrow their model, are refused") {
  const std::string command = "summary " + dense("4", "2") + " --weights " + source_path("tests/framework/files/");
  CHECK_CONTAINS(refusal(command + "linked.weights.h5"), "another file");
  CHECK_CONTAINS(refusal(command + "external.weights.h5"), "other files");
  CHECK_CONTAINS(refusal(command + "huge.weights.h5"), "(1000000, 1000000)", "(4, 2)");
}

TEST_CASE("a model of 20,000 layers loads, runs and ends without a deep stack") {
  const Input input({1});
  Symbol x = input;
  for (int i = 0; i < 20'000; ++i) x = x + 1;
  const Model model = model_from_json(Model(input, x).to_json());
  CHECK_CLOSE(model.predict(floats({1, 1}, {5})), floats({1, 1}, {20'005}));
}
