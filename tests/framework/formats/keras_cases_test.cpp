// Files that Keras saved, with its predictions and its losses, from tests/conformance/models.
#include <filesystem>

#include "backends/support/fail.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// name0.npy, name1.npy, ...
Tensors arrays_in(const std::filesystem::path& folder, std::string_view name) {
  Tensors arrays;
  for (;;) {
    const std::filesystem::path path = folder / fmt::format("{}{}.npy", name, arrays.size());
    if (!std::filesystem::exists(path)) return arrays;
    arrays.push_back(load_npy(path));
  }
}

double distance(const Tensor& a, const Tensor& b) { return ops::sqrt(ops::sum(ops::square(a - b))).item<double>(); }

void check_case(const std::filesystem::path& folder, Device device) {
  const Config facts = Config::parse(contents_of(folder / "case.json"));
  const Model model = load_model(folder / facts["model"].as_string());
  if (facts.contains("weights")) model.load_weights(folder / facts["weights"].as_string());
  model.to(device);
  CHECK_EQ(model.count_params(), facts["total_params"].as_integer());

  const Tensors x = arrays_in(folder, "x");
  const Tensors before = arrays_in(folder, "before");
  const Tensors after = arrays_in(folder, "after");
  Tensors got = model.predict(x);
  REQUIRE_EQ(got.size(), before.size());
  for (size_t i = 0; i < got.size(); ++i) CHECK_CLOSE(got[i], before[i], 2e-5);

  if (!after.empty()) {
    const Config::Items& losses = facts["loss"].items();
    const History history =
        model.fit(x, arrays_in(folder, "y"),
                  {.epochs = std::ssize(losses), .batch_size = facts["batch_size"].as_integer(), .shuffle = false});
    for (size_t i = 0; i < losses.size(); ++i) CHECK(std::abs(history["loss"][i] / losses[i].as_number() - 1) < 2e-4);
    got = model.predict(x);
    for (size_t i = 0; i < got.size(); ++i) {
      CHECK(distance(got[i], after[i]) <=
            0.005 * distance(before[i], after[i]) + 2e-5 * distance(after[i], 0 * after[i]));
    }
  }

  const TemporaryFolder scratch;
  model.save(scratch.path("saved.keras"));
  const Tensors reloaded = load_model(scratch.path("saved.keras")).predict(x);
  for (size_t i = 0; i < got.size(); ++i) CHECK_CLOSE(reloaded[i], got[i], 2e-5);
}

}  // namespace

TEST_CASE("models from Keras predict, train and save with Keras's numbers") {
  for (const auto& entry : std::filesystem::directory_iterator(source_path("tests/conformance/models"))) {
    INFO(entry.path().filename().string());

    CHECK_NOTHROW(check_case(entry.path(), tested_device()));
  }
}
