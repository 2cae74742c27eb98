// How a training step is laid out on a GPU. The device is idle: it counts kernels and runs none.
#include <tarn/backend.hpp>

#include "autograd/capture/plan_cache.hpp"
#include "backends/support/fail.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// The text of the plans that `work` captures.
std::string plans_of(const std::function<void()>& work) {
  std::string plans;
  capture::CaptureObserver observer;
  observer.on_plan = [&](const std::string& /*before*/, const std::string& after) { plans += after; };
  work();
  return plans;
}

Model benchmark_model(const std::string& name) {
  Model model = load_model(source_path("benchmarks/models/" + name + ".json"));
  model.compile({.optimizer = Adam(), .loss = "sparse_categorical_crossentropy"});
  model.to(tested_device());
  return model;
}

}  // namespace

TEST_CASE("the benchmark models stay within their launches") {
  const TemporaryFolder folder;
  for (const auto& [model, batch, most] : {std::tuple{"resnet-b64", 64, 200}, {"convnet-b128", 128, 35}}) {
    const CommandResult result =
        run_tarn(folder, fmt::format("bench '{}/{}.json' --batch-size {} --device cuda-host --seconds 0 --json",
                                     source_path("benchmarks/models"), model, batch));
    REQUIRE_MESSAGE(result.status == 0, result.err);
    const double launches = Config::parse(result.out)["launches"].as_number();
    const std::string name = model;
    const int limit = most;
    CHECK_MESSAGE(launches <= limit, name, " takes ", launches);
    CHECK_GE(launches, 10);
    CHECK_EQ(result.err.find("warning"), std::string::npos);
  }
}

TEST_CASE("a step packs its kernels at once, and keeps filter gradients and activation gradients off the main path") {
  const Model model = benchmark_model("resnet-b64");
  const Tensor x = ops::zeros(model.input_specs()[0].shape.with(0, 8));
  const std::string plan = plans_of([&] { model.train_on_batch(x, ops::zeros({8}, DType::int64)); });
  CHECK_CONTAINS(plan, "pack_weights", "split sum, side branch", "join_branches", "batch_norm_sums of",
                 "batch_norm_gradient of");
  CHECK_EQ(plan.find("pack_weights"), plan.rfind("pack_weights"));
}

TEST_CASE("a prediction packs fixed kernels only once") {
  const Model model = benchmark_model("convnet-b128");
  const Tensor x = ops::zeros(model.input_specs()[0].shape.with(0, 8));
  std::vector<int64_t> launches;
  Backend& backend = tested_device().backend();
  const auto predict = [&] {
    const int64_t before = backend.launch_count().value();
    model.predict(x);
    launches.push_back(backend.launch_count().value() - before);
  };
  for (int call = 0; call < 4; ++call) predict();
  model.set_weights(model.get_weights());
  predict();
  CHECK_GT(launches[4], launches[3]);
  CHECK_LE(launches[3], 12);
}

TEST_CASE("fit gathers its batches on the GPU, unless a function of the user's makes them") {
  const Model model = benchmark_model("lenet-b32");
  const Dataset data(
      {{ops::zeros(model.input_specs()[0].shape.with(0, 77), DType::uint8)}, {ops::zeros({77}, DType::int64)}});
  const FitOptions options{.batch_size = 11, .verbose = false};
  CHECK_CONTAINS(plans_of([&] { model.fit(data, options); }), "input in0: int64 (11,)", "(1, 77, 784)");
  const std::string mapped = plans_of([&] { model.fit(data.map([](const Examples& same) { return same; }), options); });
  CHECK_CONTAINS(mapped, "(11, 28, 28, 1)");
  CHECK_EQ(mapped.find("(1, 77, "), std::string::npos);
}

TEST_CASE("fit sends its batches one by one when it is told to") {
  const ScopedSetting streamed("TARN_RESIDENT_DATA", "0");
  const Model model = benchmark_model("lenet-b32");
  const Tensor x = ops::zeros(model.input_specs()[0].shape.with(0, 77));
  const std::string plans =
      plans_of([&] { model.fit(x, ops::zeros({77}, DType::int64), {.batch_size = 11, .verbose = false}); });
  CHECK_CONTAINS(plans, "(11, 28, 28, 1)");
  CHECK_EQ(plans.find("(1, 77, "), std::string::npos);
}
