#include <omp.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <thread>

#include "backends/support/cpu_quota.hpp"
#include "backends/support/parallel.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("the CPU quota is the tightest of a group and those above it, in both versions of control groups") {
  const TemporaryFolder folder;
  for (const char* group : {"outer/inner", "cpu,cpuacct/job"}) std::filesystem::create_directories(folder.path(group));
  const auto quota_in = [&](const std::string& membership) {
    return cpu_quota(folder.write("membership", membership), folder.path());
  };

  folder.write("outer/inner/cpu.max", "max 100000\n");
  CHECK_FALSE(quota_in("0::/outer/inner\n"));
  folder.write("outer/cpu.max", "250000 100000\n");
  CHECK_EQ(quota_in("0::/outer/inner\n"), 3);
  folder.write("outer/inner/cpu.max", "50000 100000\n");
  CHECK_EQ(quota_in("0::/outer/inner\n"), 1);

  folder.write("cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  folder.write("cpu,cpuacct/job/cpu.cfs_quota_us", "-1\n");
  CHECK_FALSE(quota_in("4:cpu,cpuacct:/job\n"));
  folder.write("cpu,cpuacct/job/cpu.cfs_quota_us", "400000\n");
  CHECK_EQ(quota_in("5:memory:/outer\n4:cpu,cpuacct:/job\n"), 4);
}

TEST_CASE("each part runs once, with more parts than cores and with several callers") {
  constexpr int callers = 3;
  constexpr int rounds = 300;
  std::atomic<int> wrong = 0;
  const auto call = [&] {
    for (int round = 0; round < rounds; ++round) {
      std::vector<int> visits(100);
      parallel_parts(2 + round % 7, std::ssize(visits), [&](Share share) {
        for (int64_t i = share.begin; i < share.end; ++i) ++visits[i];
      });
      if (std::ranges::count(visits, 1) != std::ssize(visits)) ++wrong;
    }
  };
  std::vector<std::thread> threads;
  threads.reserve(callers);
  for (int caller = 0; caller < callers; ++caller) threads.emplace_back(call);
  for (std::thread& thread : threads) thread.join();
  CHECK_EQ(wrong.load(), 0);
}

TEST_CASE("a program's OpenMP settings stay as they were, and its own parallel region may call tarn") {
  const int usual_threads = thread_count();
  const int usual_openmp = omp_get_max_threads();
  omp_set_num_threads(5);
  set_thread_count(3);
  const Tensor x = noise({300, 300}, 1);
  const Tensor expected = ops::matmul(x, x);
  CHECK_EQ(omp_get_max_threads(), 5);

  Tensors products(2);
#pragma omp parallel for num_threads(2)
  for (Tensor& product : products) product = ops::matmul(x, x);
  for (const Tensor& product : products) CHECK_CLOSE(product, expected, 0);
  omp_set_num_threads(usual_openmp);
  set_thread_count(usual_threads);
}
