#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("--replace puts a layer in the place of a Lambda, and the refusal shows how") {
  const TemporaryFolder folder;
  folder.write("model.json", sequential_json("2", R"({"class_name": "Lambda", "config": {"name": "halve"}})"));
  save_npy(folder.path("x.npy"), floats({1, 2}, {2, 6}));
  const std::string command = "predict model.json --x x.npy --output y.npy";
  const std::string flag = R"(--replace 'halve={"class_name": "Rescaling", "config": {"scale": 0.5}}')";

  const CommandResult refused = run_tarn(folder, command);
  CHECK_EQ(refused.status, 1);
  CHECK_CONTAINS(refused.err, "never run", flag);
  REQUIRE_EQ(run_tarn(folder, command + " " + flag).status, 0);
  CHECK_CLOSE(load_npy(folder.path("y.npy")), floats({1, 2}, {1, 3}));

  const CommandResult unused = run_tarn(folder, command + " " + flag + R"( --replace 'halv={"class_name": "ReLU"}')");
  CHECK_EQ(unused.status, 1);
  CHECK_CONTAINS(unused.err, "no layer named 'halv'");
  CHECK_EQ(run_tarn(folder, command + " --replace halve").status, 2);
}
