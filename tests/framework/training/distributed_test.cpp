#include <csignal>
#include <filesystem>

#include "backends/support/fail.hpp"
#include "tests/support/workspace.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

struct Job : TrainingFolder {
  /// `script` runs in each rank's shell, where $RANK is set and "$@" is the command. A hang ends with status 124.
  CommandResult on_ranks(int count, const std::string& arguments, const std::string& script = R"(exec "$@")") const {
    return run_tarn(*this, train + arguments + " --distributed",
                    fmt::format("timeout 120 '{}' -n {} sh -c 'RANK=${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}; {}' sh",
                                std::getenv("TARN_MPIRUN"), count, script));
  }
};

void check_same_history(const CommandResult& got, const CommandResult& expected) {
  REQUIRE_MESSAGE(got.status == 0, got.err);
  const Config history = Config::parse(got.out)["history"];
  const Config alone = Config::parse(expected.out)["history"];
  for (const auto& [name, values] : alone.members()) {
    REQUIRE_EQ(history[name].items().size(), values.items().size());
    for (size_t i = 0; i < values.items().size(); ++i) {
      CHECK_EQ(history[name].items()[i].as_number(), doctest::Approx(values.items()[i].as_number()).epsilon(2e-5));
    }
  }
}

}  // namespace

TEST_CASE_FIXTURE(Job, "ranks give the losses and weights of one process") {
  // 40 samples in batches of 13 give uneven shares, and a last batch of one.
  const std::string options = "--epochs 3 --batch-size 13 --validation-split 0.2 --early-stopping 1 --json ";
  const CommandResult alone = run_tarn(*this, train + options + "--output alone.keras");
  for (const auto& [ranks, mode] : {std::pair{2, ""}, {3, ""}, {2, "--eager"}}) {
    const CommandResult shared = on_ranks(ranks, options + mode + " --output shared.keras");
    INFO(shared.err);
    check_same_history(shared, alone);
    CHECK_CLOSE(weights_in("shared.keras"), weights_in("alone.keras"), 1e-5);
    CHECK_EQ(shared.err.find("Epoch 1/3"), shared.err.rfind("Epoch 1/3"));
  }
  REQUIRE_EQ(on_ranks(2, options + "--local-batch-norm --output shared.keras").status, 0);
  CHECK_NE(difference(weights_in("shared.keras"), weights_in("alone.keras"), 1e-3), "");
}

TEST_CASE_FIXTURE(Job, "ranks on GPUs give the weights of one process") {
  if (!std::filesystem::exists(TARN_BINARY_DIR "/libtarn_cuda_host.so")) return;
  const std::string options = "--epochs 3 --batch-size 8 --validation-split 0.2 --json ";
  const CommandResult alone = run_tarn(*this, train + options + "--output alone.keras");
  check_same_history(on_ranks(3, options + "--device cuda-host --output shared.keras"), alone);
  CHECK_CLOSE(weights_in("shared.keras"), weights_in("alone.keras"), 1e-5);
}

TEST_CASE_FIXTURE(Job, "a model that mixes the samples of a batch gets a warning") {
  CHECK_EQ(on_ranks(2, "").err.find("warning"), std::string::npos);
  write("model.json", sequential_json("6, 5, 2", R"({"class_name": "Flatten"},
      {"class_name": "Softmax", "config": {"axis": 0}}, {"class_name": "Dense", "config": {"units": 3}})"));
  const CommandResult result = on_ranks(2, "");
  CHECK_EQ(result.status, 0);
  CHECK_CONTAINS(result.err, "warning: the model or its loss mixes the samples");
}

TEST_CASE_FIXTURE(Job, "every rank starts from the weights of rank 0") {
  const CommandResult alone = run_tarn(*this, train + "--json");
  check_same_history(on_ranks(2, "--json", R"(exec "$@" --seed $RANK)"), alone);
}

TEST_CASE_FIXTURE(Job, "the death of a rank ends the job, which resumes on another number of ranks") {
  const std::string options = "--batch-size 16 --json --checkpoint-dir kept --resume ";
  const CommandResult killed =
      on_ranks(3, options + "--epochs 1000000",
               R"([ $RANK = 1 ] && (until [ -f kept/checkpoint.tarn ]; do sleep 0.001; done; kill -9 $$) & exec "$@")");
  CHECK_NE(killed.status, 0);
  CHECK_NE(killed.status, 124);
  const CommandResult saved = run_tarn(*this, train + options + "--epochs 1");
  const std::string epochs =
      fmt::format("--epochs {} ", Config::parse(saved.out)["history"]["loss"].items().size() + 2);
  REQUIRE_EQ(std::system(fmt::format("cp -r '{0}kept' '{0}copy'", path()).c_str()), 0);
  const CommandResult alone = run_tarn(*this, train + options + epochs + "--checkpoint-dir copy --output alone.keras");
  check_same_history(on_ranks(2, options + epochs + "--output shared.keras"), alone);
  CHECK_CLOSE(weights_in("shared.keras"), weights_in("alone.keras"), 1e-5);
}

TEST_CASE_FIXTURE(Job, "ranks that differ or fail end the job with a message") {
  for (const auto& [extra, message] : {std::pair{"--rescale 2", "ranks 0 and 1 differ in their layers"},
                                       {"--validation-split 0.5", "ranks 0 and 1 differ"},
                                       {"--weights missing.h5", "rank 1: error: missing.h5"}}) {
    const CommandResult result = on_ranks(2, "", fmt::format(R"([ $RANK = 0 ] && exec "$@" || exec "$@" {})", extra));
    CHECK_EQ(result.status, 1);
    CHECK_CONTAINS(result.err, message);
  }
}

TEST_CASE_FIXTURE(Job, "a rank that another MPI's launcher started refuses to train alone") {
  const CommandResult result = run_tarn(*this, train + "--distributed", "env -u PMIX_RANK PMI_SIZE=2 PMI_RANK=0");
  CHECK_EQ(result.status, 1);
  CHECK_CONTAINS(result.err, "PMI_SIZE");
}
