#include <dlfcn.h>

#include <cmath>
#include <limits>

#include "tests/deploy/models.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

constexpr const char* strict_c99 = "-std=c99 -pedantic -Wall -Wextra -Wshadow -Werror";

/// Empty if the command succeeds, and else what it printed.
std::string failure_of(const TemporaryFolder& folder, const std::string& command) {
  const int status = std::system(fmt::format("cd '{}' && ({}) >log 2>&1", folder.path(), command).c_str());
  return status == 0 ? "" : "failed: " + contents_of(folder.path("log"));
}

/// The tools are large, so only CI insists on them.
bool can_test_cortex_m() {
  return std::getenv("CI") != nullptr ||
         std::system("(command -v arm-none-eabi-gcc && command -v qemu-system-arm) >/dev/null") == 0;
}

/// Models that are exported, compiled into one library, and compared with `predict` on their first sample.
class ExportedModels {
 public:
  void add(const std::string& title, const Model& model, Tensors x) {
    INFO(title);
    for (Tensor& input : x) input = ops::slice(input, {{0, 1}});
    const std::string name = fmt::format("m{}", entries_.size());
    const CExportSizes sizes = export_c(model, folder_.path(name + ".c"));
    const Entry& entry = entries_.emplace_back(Entry{title, x, model.predict(x), sizes.workspace_bytes / 4});
    std::string arguments = "arrays[0]";
    for (size_t i = 1; i <= x.size() + entry.expected.size(); ++i) arguments += fmt::format(", arrays[{}]", i);
    callers_ +=
        fmt::format("#include \"{0}.h\"\nvoid call_{0}(float** arrays) {{ {0}_predict({1}); }}\n", name, arguments);
  }

  void check(const std::string& flags) const {
    folder_.write("callers.c", callers_);
    REQUIRE_EQ(failure_of(folder_, fmt::format("cc {} {} -shared -fPIC *.c -lm -o all.so", strict_c99, flags)), "");
    void* library = dlopen(folder_.path("all.so").c_str(), RTLD_NOW);
    REQUIRE(library != nullptr);
    for (size_t i = 0; i < entries_.size(); ++i) {
      entries_[i].check(reinterpret_cast<Caller>(dlsym(library, fmt::format("call_m{}", i).c_str())));
    }
    dlclose(library);
  }

 private:
  using Caller = void (*)(float**);

  struct Entry {
    std::string title;
    Tensors x;
    Tensors expected;
    int64_t workspace_floats;

    void check(Caller call) const {
      INFO(title);
      // NaN shows a read of what was never written, and a write beyond an array.
      constexpr int64_t guard = 64;
      constexpr float unwritten = std::numeric_limits<float>::quiet_NaN();
      std::vector<std::vector<float>> arrays;
      for (const Tensor& input : x) arrays.push_back(input.to_vector());
      for (const Tensor& output : expected) arrays.emplace_back(output.size(), unwritten);
      arrays.emplace_back(workspace_floats, unwritten);
      std::vector<float*> pointers;
      for (std::vector<float>& array : arrays) {
        array.insert(array.end(), guard, unwritten);
        pointers.push_back(array.data());
      }
      call(pointers.data());
      for (std::vector<float>& array : arrays) {
        CHECK(std::all_of(array.end() - guard, array.end(), [](float value) { return std::isnan(value); }));
        array.resize(array.size() - guard);
      }
      for (size_t i = 0; i < expected.size(); ++i) {
        CHECK_CLOSE(floats(expected[i].shape(), arrays[x.size() + i]), expected[i].to(DType::float32), 2e-5);
      }
    }
  };

  TemporaryFolder folder_;
  std::vector<Entry> entries_;
  std::string callers_;
};

}  // namespace

TEST_CASE("the C of every layer predicts what tarn does") {
  ExportedModels models;
  for (const LayerCase& entry : layer_cases()) models.add(entry.title(), model_of(entry), entry.inputs);
  models.check("-O0");
}

TEST_CASE("so does that of whole models, vectorised") {
  ExportedModels models;
  const Model classifier = small_classifier(21);
  models.add("classifier", classifier, {pixels_for(classifier)});
  models.add("masks", masked_reader(), {masked_tokens()});

  const Symbol image = Input({9, 10, 5});
  const Symbol down = Conv2D({.filters = 30, .kernel_size = 3, .strides = 2, .activation = "gelu"})(image);
  const Symbol residual = Add()({down, Conv2D({.filters = 30, .kernel_size = 1, .activation = "tanh"})(down)});
  const Symbol up = Conv2DTranspose({.filters = 9, .kernel_size = 3, .strides = 2, .padding = "same"})(residual);
  models.add("three outputs", with_uneven_weights(Model({image}, {up, down, image})), {noise({1, 9, 10, 5}, 1)});
  models.check("-O3 -march=native");
}

TEST_CASE("long sums do not drift, and weights are not blown up") {
  ExportedModels models;
  for (const int64_t channels : {1, 3, 70}) {
    const Symbol image = Input({200, channels == 70 ? 20 : 200, channels});
    const Symbols pooled{GlobalAveragePooling2D()(image), AdaptiveAveragePooling2D({.output_size = {2, 1}})(image),
                         LPPooling2D({.norm_type = 1, .pool_size = {200, 20}})(image)};
    models.add("constant image", Model({image}, pooled), {ops::full(image.shape().with(0, 1), 0.7)});
  }
  const TemporaryFolder folder;
  for (const Layer& layer : Layers{Conv2D({.filters = 1, .kernel_size = 3}), Conv2D({.filters = 9, .kernel_size = 3}),
                                   Conv2DTranspose({.filters = 8, .kernel_size = 3, .dilation_rate = 4})}) {
    const Model model = with_uneven_weights(Sequential{Input({6, 7, 64}), layer});
    CHECK_LE(export_c(model, folder.path("net.c")).weight_bytes, model.count_params() * 4);
    models.add(layer.name(), model, {noise({1, 6, 7, 64}, 1)});
  }
  models.check("-O1");
}

TEST_CASE("integers wrap around as in tarn, and are NaN where floats cannot hold them") {
  const Model model = load_model(source_path("tests/framework/files/pretrained/integers.onnx"));
  const TemporaryFolder folder;
  export_c(model, folder.path("net.c"));
  folder.write("main.c", R"(#include <stdio.h>
#include "net.c"
int main(void) {
  const float x[3] = {300, -1, 3};
  float bytes[3], hashes[3], workspace[NET_WORKSPACE_SIZE];
  net_predict(x, bytes, hashes, workspace);
  return printf("%g %g %g, %d %g %g", bytes[0], bytes[1], bytes[2], isnan(hashes[0]) != 0, hashes[1], hashes[2]) < 0;
}
)");
  REQUIRE_EQ(failure_of(folder, "cc main.c -lm && ./a.out >printed"), "");
  // The squares of 44, 255 and 3 modulo 256, and x * 1000003 modulo 97.
  CHECK_EQ(contents_of(folder.path("printed")), "144 1 9, 1 67 90");
}

TEST_CASE("a first axis that is no batch needs its size, and float64 a warning") {
  const std::string file = source_path("tests/framework/files/pretrained/along_batch.onnx");
  const TemporaryFolder folder;
  CHECK_ERROR(export_c(load_model(file), folder.path("net.c")), "first axis", "--input-shape");
  export_c(load_model(file, {.input_shapes = {{5, 2}}}), folder.path("net.c"));
  CHECK_CONTAINS(contents_of(folder.path("net.h")), "NET_INPUT_SIZE 10 /* x (5, 2) */");

  const Sequential wide{Input({2}), Dense({.units = 1})};
  wide.to(DType::float64);
  export_c(wide, folder.path("net.c"));
  CHECK_CONTAINS(wide.warnings().at(0), "float64");
}

TEST_CASE("it has no state and no allocation, and names cannot break out of it") {
  const Model model = model_from_json(R"({"class_name": "Sequential", "config": {"name": "a*\\\n#error ??/", "layers": [
      {"class_name": "InputLayer", "config": {"batch_shape": [null, 3]}},
      {"class_name": "Dense", "config": {"units": 2, "name": "b*\n#error"}}]}})");
  model.set_data_facts({.class_names = {"*/ \"; #error ?\?/", "Gr\xC3\xBC\xC3\x9F\\\n1"}});
  const TemporaryFolder folder;
  const CExportSizes sizes = export_c(model, folder.path("2-way.c"));
  CHECK_EQ(sizes.weight_bytes, (3 * 2 + 2) * 4);
  folder.write("main.c", R"(#include <stdio.h>
#include "2-way.h"
int main(void) {
  const char* names[] = MODEL_2_WAY_CLASS_NAMES;
  return printf("%s|%s|%d", names[0], names[1], MODEL_2_WAY_INPUT_SIZE) < 0;
}
)");
  REQUIRE_EQ(failure_of(folder, fmt::format("cc {} -c 2-way.c main.c && cc main.o && ./a.out >names", strict_c99)), "");
  CHECK_EQ(contents_of(folder.path("names")),
           model.data_facts().class_names[0] + "|" + model.data_facts().class_names[1] + "|3");
  // Only code and constants, and nothing that is undefined.
  CHECK_EQ(failure_of(folder, "nm 2-way.o >symbols && ! grep -v ' [tTr] ' symbols"), "");
}

TEST_CASE("what has no C is refused, and leaves no file") {
  const TemporaryFolder folder;
  const std::string path = folder.path("net.c");
  CHECK_ERROR(export_c(Sequential{Input({unknown, 3}), Dense({.units = 2})}, path), "free sizes", "--input-shape");
  const std::string stateful = R"({"class_name": "Sequential", "config": {"layers": [
      {"class_name": "InputLayer", "config": {"batch_shape": [1, 3, 2]}},
      {"class_name": "GRU", "config": {"units": 4, "stateful": true}}]}})";
  CHECK_ERROR(export_c(model_from_json(stateful), path), "stateful");
  CHECK_ERROR(export_c(small_classifier(), folder.path("a\"b.c")), "#include");
  CHECK_ERROR(export_c(small_classifier(), folder.path(".c")), "needs a name");
  CHECK_ERROR(export_c(small_classifier(), folder.path("math.c")), "would hide");
  CHECK_EQ(failure_of(folder, "test \"$(ls)\" = log"), "");
}

TEST_CASE("a Cortex-M4 predicts what tarn does" * doctest::skip(is_sanitized || !can_test_cortex_m())) {
  const TemporaryFolder folder;
  const Model model = small_classifier();
  const Tensor x = pixels_for(model);
  export_c(model, folder.path("net.c"));
  const std::vector<float> input = x.to_vector();
  folder.write("input", {reinterpret_cast<const char*>(input.data()), input.size() * sizeof(float)});
  const std::string board = source_path("tests/deploy/cortex_m");
  REQUIRE_EQ(failure_of(folder,
                        fmt::format("arm-none-eabi-gcc {0} -O2 -mcpu=cortex-m4 -mfloat-abi=hard -I. net.c '{1}/main.c' "
                                    "-T '{1}/memory.ld' -nostartfiles --specs=rdimon.specs -lm -o net.elf",
                                    strict_c99, board)),
             "");
  REQUIRE_EQ(
      failure_of(folder,
                 "timeout 60 qemu-system-arm -M mps2-an386 -nic none -display none -semihosting -kernel net.elf"),
      "");
  const std::string bytes = contents_of(folder.path("output"));
  std::vector<float> output(bytes.size() / sizeof(float));
  bytes.copy(reinterpret_cast<char*>(output.data()), bytes.size());
  CHECK_CLOSE(floats({1, 4}, output), model.predict(x), 2e-5);
}
