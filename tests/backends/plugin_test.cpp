#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("a plug-in adds a device, whose kernels the device check compares with the reference") {
  const TemporaryFolder folder;
  setenv("TARN_NO_FALLBACK", "0", 1);
  const CommandResult run =
      run_tarn(folder, "devices --plugin '" TARN_BINARY_DIR "/libown_backend.so' --device schoolbook --check --json");
  CHECK_EQ(run.status, 0);
  CHECK(Config::parse(run.out)["passed"] == true);
  const Device device = load_plugin(TARN_BINARY_DIR "/libown_backend.so");
  CHECK_CLOSE(ops::matmul(floats({1, 2}, {1, 2}).to(device), floats({2, 1}, {3, 4}).to(device)), floats({1, 1}, {11}));

  setenv("TARN_NO_FALLBACK", "1", 1);
  CHECK_EQ(
      run_tarn(folder, "devices --plugin '" TARN_BINARY_DIR "/libown_backend.so' --device schoolbook --check").status,
      1);
}

TEST_CASE("a plug-in fuses ops of its own choice") {
  const TemporaryFolder folder;
  const ScopedSetting reference_kernels("TARN_NO_FALLBACK", "0");
  const Sequential model{Input({2, 3}), Dense({.units = 4, .activation = "tanh", .bias_initializer = "ones"}),
                         Dense({.units = 2, .use_bias = false})};
  const Tensor x = noise({5, 2, 3}, 1);
  model.save(folder.path("model.keras"));
  save_npy(folder.path("x.npy"), x);
  const std::string on_plugin = " model.keras --plugin '" TARN_BINARY_DIR "/libown_backend.so' --device schoolbook ";
  REQUIRE_EQ(run_tarn(folder, "predict" + on_plugin + "--x x.npy --output y.npy").status, 0);
  CHECK_CLOSE(load_npy(folder.path("y.npy")), model.predict(x), 1e-5);

  const CommandResult run = run_tarn(folder, "bench" + on_plugin + "--mode predict --seconds 0 --dump-plan --json");
  const Config plan = Config::parse(run.out)["plan"];
  CHECK_CONTAINS(plan["before"].as_string(), "= add(");
  CHECK_CONTAINS(plan["after"].as_string(), "= matmul_with_bias(", "= matmul(");
  CHECK_EQ(plan["after"].as_string().find("= add("), std::string::npos);
}

TEST_CASE("a library that is missing, or built for another interface, is refused") {
  CHECK_ERROR(load_plugin("no-such-library.so"), "no-such-library.so", "cannot load");
  CHECK_ERROR(load_plugin(TARN_BINARY_DIR "/libstale_plugin.so"), "interface 0", "rebuild");
  CHECK_ERROR(Device("cuda:4096"), "device 'cuda:4096'");
}
