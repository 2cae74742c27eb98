#include <cstdlib>

#include "backends/core/threefry.hpp"
#include "backends/cpu/runtime/allocator.hpp"
#include "backends/support/parallel.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("threefry gives its authors' known answers") {
  CHECK_EQ(join_words(threefry({0, 0}, {0, 0})), 0x99BA4EFE'6B200159U);
  CHECK_EQ(join_words(threefry({~0U, ~0U}, {~0U, ~0U})), 0xBB002BE7'1CB996FCU);
  CHECK_EQ(join_words(threefry({0x13198A2E, 0x03707344}, {0x243F6A88, 0x85A308D3})), 0x483DF7A0'C4923A9CU);
}

TEST_CASE("a missing kernel falls back to the reference unless that is forbidden") {
  struct Bare : Backend {
    std::string name() const override { return "bare"; }
    std::string description() const override { return "no kernels"; }
  };
  register_backend(std::make_unique<Bare>());
  const Tensor x = floats({2}, {4, 9}).to("bare");
  setenv("TARN_NO_FALLBACK", "0", 1);
  CHECK_CLOSE(ops::sqrt(x), floats({2}, {2, 3}));
  setenv("TARN_NO_FALLBACK", "1", 1);
  CHECK_ERROR(ops::sqrt(x), "'bare'", "unary", "TARN_NO_FALLBACK");
  CHECK_CLOSE(ops::sqrt(x.to(DType::float64)), floats({2}, {2, 3}));
  CHECK_ERROR(register_backend(std::make_unique<Bare>()), "already registered");
  CHECK_ERROR(Device("abacus"), "abacus", "cpu, reference");
}

TEST_CASE("parallel parts cover each item once and pass errors on") {
  std::vector<int> visits(1001);
  parallel_parts(3, 1001, [&](Share share) {
    for (int64_t i = share.begin; i < share.end; ++i) ++visits[i];
  });
  CHECK_EQ(std::count(visits.begin(), visits.end(), 1), 1001);
  const auto failing = [](Share share) {
    if (share.part == 1) throw Error("part one");
  };
  CHECK_ERROR(parallel_parts(2, 10, failing), "part one");
  CHECK_ERROR(set_thread_count(0), "thread count");
}

TEST_CASE("blocks are aligned, and a released one is used again") {
  void* first = cpu::allocate_scratch(70'000);
  CHECK_EQ(reinterpret_cast<uintptr_t>(first) % 64, 0);
  cpu::release_scratch(first, 70'000);
#ifndef __SANITIZE_ADDRESS__
  void* second = cpu::allocate_scratch(70'100);
  CHECK_EQ(second, first);
  cpu::release_scratch(second, 70'100);
#endif
}

TEST_CASE("the default device can be chosen, and a number that is too large names none") {
  set_default_device("reference");
  CHECK_EQ(ops::ones({1}).device().name(), "reference");
  set_default_device("cpu");
  CHECK_ERROR(Device("cuda:99999999999"), "unknown device");
}
