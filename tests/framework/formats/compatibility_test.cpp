// Each folder of tests/compatibility holds what one release wrote, and must never change.
#include <filesystem>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("the models and checkpoints of every release open whole") {
  int releases = 0;
  for (const auto& entry : std::filesystem::directory_iterator(source_path("tests/compatibility"))) {
    if (!entry.is_directory()) continue;
    CAPTURE(entry.path());
    ++releases;
    const TemporaryFolder folder;
    std::filesystem::copy(entry.path(), folder.path(), std::filesystem::copy_options::recursive);
    const Tensor x = load_npy(folder.path("x.npy"));
    std::vector<std::string> models{"model.keras"};
    const bool has_lean_format = entry.path().filename() != "0.1.0";
    if (has_lean_format) models.emplace_back("model.safetensors");
    for (const std::string& name : models) {
      CAPTURE(name);
      const Model saved = load_model(folder.path(name));
      CHECK(saved.warnings().empty());
      CHECK_CLOSE(saved.predict(x), load_npy(folder.path("predictions.npy")), 1e-5);
      CHECK_EQ(saved.data_facts().class_names, std::vector<std::string>{"ash", "birch", "cedar"});
      CHECK_EQ(saved.compile_options().value().optimizer.iterations(), 6);
    }

    const CommandResult resumed = run_tarn(folder, Config::parse(contents_of(folder.path("resume.json"))).as_string());
    REQUIRE_MESSAGE(resumed.status == 0, resumed.err);
    CHECK_CONTAINS(resumed.err, "Resuming after 2 epochs");
    CHECK_CLOSE(load_model(folder.path("resumed.keras")).predict(x), load_npy(folder.path("later_predictions.npy")),
                1e-4);
  }
  CHECK_GT(releases, 0);
}
