// tarn as a guest in another program.
#include <omp.h>

#include <cfenv>
#include <clocale>
#include <csignal>
#include <limits>
#include <locale>

#include "tests/support/workspace.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

struct CommaDecimals : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\1"; }
};

void own_handler(int /*number*/) {}

/// Zero if this thread flushes denormal numbers.
float half_of_least_normal() {
  const volatile float least = std::numeric_limits<float>::min();
  return least / 2;
}

}  // namespace

TEST_CASE("memory stays level over 20,000 steps" * doctest::skip(is_sanitized)) {
  const Sequential model{Input({4, 1}), Conv1D({.filters = 2, .kernel_size = 2}), Dropout({.rate = 0.1}), Flatten()};
  model.compile({.optimizer = "adam", .loss = "mse"});
  const Tensor x = noise({1000, 4, 1}, 1);
  const Tensor y = noise({1000, 6}, 2);
  const auto thousand_steps = [&] {
    model.fit(ops::slice(x, {{0, 900}}), ops::slice(y, {{0, 900}}), {.batch_size = 1});
    for (int i = 0; i < 100; ++i) model.train_on_batch(ops::slice(x, {{i, i + 1}}), ops::slice(y, {{i, i + 1}}));
  };
  thousand_steps();
  const int64_t before = heap_bytes();
  for (int round = 0; round < 20; ++round) thousand_steps();
  CHECK_LT(heap_bytes() - before, 20'000);
}

TEST_CASE_FIXTURE(TrainingFolder,
                  "the locale, signal handlers, OpenMP's settings and the float mode stay as they were") {
  const std::string json = load_model(path("model.json")).to_json();
  const std::locale commas(std::locale::classic(), new CommaDecimals);
  const std::locale earlier_locale = std::locale::global(commas);
  const std::string c_locale = std::setlocale(LC_ALL, nullptr);
  const auto earlier_handler = std::signal(SIGINT, own_handler);
  const int earlier_threads = thread_count();
  omp_set_num_threads(5);
  set_thread_count(2);
  std::fesetround(FE_TOWARDZERO);

  const Model model = load_model(path("model.json"));
  model.fit(ops::concatenate(Tensors(40, x)), ops::concatenate(Tensors(40, y)),
            {.batch_size = 1000, .callbacks = {HtmlReport({path("logs")})}, .checkpoint_dir = path("kept")});
  model.save(path("m.keras"));
  save_npy(path("p.npy"), load_model(path("m.keras")).predict(x));

  CHECK_EQ(std::fegetround(), FE_TOWARDZERO);
  std::fesetround(FE_TONEAREST);
  CHECK_EQ(load_npy(path("p.npy")).shape(), Shape{50, 3});
  CHECK_EQ(load_model(path("model.json")).to_json(), json);
  CHECK(std::locale::global(earlier_locale) == commas);
  CHECK_EQ(std::setlocale(LC_ALL, nullptr), c_locale);
  CHECK((std::signal(SIGINT, earlier_handler) == own_handler));
  CHECK_EQ(omp_get_max_threads(), 5);
  int exact_threads = 0;
#pragma omp parallel num_threads(2) reduction(+ : exact_threads)
  exact_threads += half_of_least_normal() > 0 ? 1 : 0;
  CHECK_EQ(exact_threads, 2);
  omp_set_num_threads(earlier_threads);
  set_thread_count(earlier_threads);
}

TEST_CASE("a product on the reference backend ends under a small cap on memory" * doctest::skip(is_sanitized)) {
  const TemporaryFolder folder;
  folder.write("m.json", sequential_json("2", R"({"class_name": "Dense", "config": {"units": 1,
                                                  "kernel_initializer": "ones"}})"));
  save_npy(folder.path("x.npy"), floats({1, 2}, {3, 4}));
  const CommandResult result =
      run_tarn(folder, "predict m.json --x x.npy --output y.npy --device reference --threads 1",
               "ulimit -v 250000 && timeout 60");
  REQUIRE_MESSAGE(result.status == 0, result.err);
  CHECK_CLOSE(load_npy(folder.path("y.npy")), floats({1, 1}, {7}), 0);
}
