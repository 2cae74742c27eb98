// The CUDA backend on machines of other kinds, and on broken ones, which `cuda-host` pretends to be.
#include "tests/support/workspace.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

struct GpuJob : TrainingFolder {
  GpuJob() {
    write("model.json", sequential_json("6, 5, 2", R"(
        {"class_name": "Conv2D", "config": {"filters": 16, "kernel_size": 3, "padding": "same", "activation": "relu"}},
        {"class_name": "Conv2D", "config": {"filters": 32, "kernel_size": 3, "strides": 2, "padding": "same"}},
        {"class_name": "Flatten"}, {"class_name": "Dense", "config": {"units": 3, "activation": "softmax"}})"));
  }

  CommandResult run(const std::string& environment, const std::string& flags = "") const {
    return run_tarn(*this,
                    train + "--epochs 2 --batch-size 8 --optimizer sgd --device cuda-host --output gpu.keras " + flags,
                    environment);
  }

  Tensor weights_on_cpu() const {
    REQUIRE_EQ(run_tarn(*this, train + "--epochs 2 --batch-size 8 --optimizer sgd --output cpu.keras").status, 0);
    return weights_in("cpu.keras");
  }
};

/// It is freed after main, when CUDA has shut down.
Tensor outlives_main;

}  // namespace

TEST_CASE_FIXTURE(GpuJob, "every route and every machine trains to the cpu's weights") {
  const Tensor expected = weights_on_cpu();
  for (const char* environment :
       {"", "TARN_CUDA_FILTER_GRADIENT=cudnn", "TARN_CUDA_BRANCHES=1", "TARN_CUDA_HOST_TROUBLE=no-pools",
        "TARN_CUDA_HOST_ARCHITECTURE=75 TARN_TF32=1", "TARN_CUDA_HOST_ARCHITECTURE=120"}) {
    INFO(std::string(environment));
    const CommandResult result = run(environment);
    REQUIRE_MESSAGE(result.status == 0, result.err);
    CHECK_CLOSE(weights_in("gpu.keras"), expected, 2e-6);
  }
}

TEST_CASE_FIXTURE(GpuJob, "TF32 is off unless it is asked for, and the flag overrides the variable") {
  const Tensor expected = weights_on_cpu();
  for (const auto& [environment, flags, rounds] : {std::tuple{"", "--precision tf32", true},
                                                   {"TARN_TF32=1", "", true},
                                                   {"TARN_TF32=1", "--precision float32", false}}) {
    REQUIRE_EQ(run(environment, flags).status, 0);
    CHECK_CLOSE(weights_in("gpu.keras"), expected, 2e-3);
    CHECK_EQ(difference(weights_in("gpu.keras"), expected, 2e-6).empty(), !rounds);
  }
  CHECK_CONTAINS(run_tarn(*this, train + "--precision tf32").err, "'cpu' has no TF32");
}

TEST_CASE_FIXTURE(GpuJob, "the device check and gradcheck allow for TF32") {
  const CommandResult kernels = run_tarn(*this, "devices --device cuda-host --precision tf32 --check --json");
  CHECK_MESSAGE(kernels.status == 0, kernels.out);
  CHECK_CONTAINS(kernels.out, "TF32 on");
  const CommandResult gradients = run_tarn(*this, "gradcheck model.json --device cuda-host --precision tf32");
  CHECK_MESSAGE(gradients.status == 0, gradients.out, gradients.err);
}

TEST_CASE_FIXTURE(GpuJob, "a broken machine gets a message that says what to do") {
  CHECK_CONTAINS(run("TARN_CUDA_HOST_TROUBLE=broken-cudnn").err, "error", "libcudnn", "LD_LIBRARY_PATH");
  CHECK_CONTAINS(run("TARN_CUDA_HOST_TROUBLE=no-code").err, "error", "TARN_CUDA_ARCHITECTURES");
  CHECK_CONTAINS(run("TARN_CUDA_FILTER_GRADIENT=fast").err, "error", "TARN_CUDA_FILTER_GRADIENT", "cudnn");
}

TEST_CASE_FIXTURE(GpuJob, "a step that cannot become a graph still trains, and says so once") {
  const CommandResult result = run("TARN_CUDA_HOST_TROUBLE=no-graphs TARN_STRICT_CAPTURE=0");
  REQUIRE_MESSAGE(result.status == 0, result.err);
  CHECK_CONTAINS(result.err, "warning", "could not make a graph", "out of memory");
  CHECK_EQ(result.err.find("could not make"), result.err.rfind("could not make"));
  CHECK_CLOSE(weights_in("gpu.keras"), weights_on_cpu(), 2e-6);
}

TEST_CASE_FIXTURE(GpuJob, "a card without TF32 keeps tarn's filter gradient when TF32 is asked for") {
  const std::string bench = "bench model.json --device cuda-host --precision tf32 --seconds 0 --dump-plan";
  const CommandResult result = run_tarn(*this, bench, "TARN_CUDA_HOST_ARCHITECTURE=75");
  CHECK_CONTAINS(result.out + result.err, "split sum");
}

TEST_CASE_FIXTURE(GpuJob, "the bare name is the GPU of the local rank") {
  CHECK_CONTAINS(run_tarn(*this, "devices --device cuda-host:1").out, "cuda-host:1");
  const std::string second_rank = "OMPI_COMM_WORLD_LOCAL_RANK=1";
  CHECK_CONTAINS(run_tarn(*this, "devices --device cuda-host:0", second_rank).out, "cuda-host:0");
  CHECK_EQ(run_tarn(*this, "devices --device cuda-host:1", second_rank).out.find(":1"), std::string::npos);
}

TEST_CASE("two GPUs keep their own contexts, and a static tensor calls no CUDA after main") {
  CHECK(Device("cuda-host:0") == Device("cuda-host"));
  CHECK_ERROR(Device("cuda-host:2"), "no GPU number 2", "0 to 1");
  outlives_main = floats({2}, {1, 2}).to("cuda-host:1");
  CHECK_CLOSE((outlives_main * 2).to("cuda-host") + 1, floats({2}, {3, 5}));
  CHECK_ERROR(ops::zeros({int64_t{1} << 40}, DType::uint8, "cuda-host"), "device 'cuda-host' has 85.9 GB");
}

TEST_CASE("a change of precision reaches a step that has been captured") {
  const Device device = "cuda-host";
  // TF32 has too few bits for this number.
  const Tensor x = floats({1, 1}, {1 + 1.0F / 8192}).to(device);
  const CapturedStep step([](const Tensors& in) { return Tensors{ops::matmul(in[0], ops::ones_like(in[0]))}; });
  for (const MatmulPrecision precision : {MatmulPrecision::float32, MatmulPrecision::tf32, MatmulPrecision::float32}) {
    device.set_precision(precision);
    for (int call = 0; call < 4; ++call)
      CHECK_EQ(step({x})[0].item<float>(), precision == MatmulPrecision::tf32 ? 1 : x.item<float>());
  }
}
