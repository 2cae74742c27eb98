#include <tarn/ir/windows.hpp>
#include "tests/support/support.hpp"

using namespace tarn;
using Windows = std::vector<Window>;

TEST_CASE("shapes broadcast with free sizes") {
  CHECK_EQ(broadcast_shapes({unknown, 1, 3}, {5, 1}), Shape{unknown, 5, 3});
  CHECK_EQ(broadcast_shapes({unknown, unknown}, {4, 1}), Shape{4, unknown});
  CHECK_ERROR(broadcast_shapes({2, 3}, {4}), "(2, 3)", "(4,)");
  CHECK_ERROR((Shape{int64_t{1} << 40, int64_t{1} << 40}.size()), "too large");
}

TEST_CASE("same padding puts the odd cell at the end") {
  const WindowAxis window_axis{.size = 3, .stride = 2, .mode = Padding::Mode::same};
  CHECK(window_axis.margins(6) == Margins{0, 1});
  CHECK(window_axis.margins(7) == Margins{1, 1});
  CHECK_EQ(window_axis.output_size(7), 4);
  CHECK_EQ(window_axis.output_size(unknown), unknown);
}

TEST_CASE("count_include_pad counts the padding but not the overhang of ceil_mode") {
  const WindowRule rule{.window_axis = {3, 2, 1, Padding::Mode::listed, {1, 1}, true}, .count_include_pad = true};
  CHECK(rule.table(4).windows == Windows{{0, 2, 3}, {1, 3, 3}, {3, 1, 2}});
}

TEST_CASE("adaptive windows are exact where float32 is not") {
  const WindowRule rule{.kind = WindowRule::Kind::adaptive, .outputs = 5000};
  Windows expected;
  for (int64_t i = 0; i < 5000; ++i) expected.push_back({i, 2, 2});
  CHECK(rule.table(5001).windows == expected);
}

TEST_CASE("a window that touches no input is found for every small case") {
  for (int64_t code = 0; code < 4 * 4 * 3 * 5 * 6 * 6; ++code) {
    int64_t rest = code;
    const auto digit = [&](int64_t base) { return std::exchange(rest, rest / base) % base; };
    const int64_t n = 1 + digit(4);
    const WindowAxis window_axis{1 + digit(4), 1 + digit(3), 1 + digit(5), Padding::Mode::listed, {digit(6), digit(6)}};
    const int64_t padded = n + window_axis.listed.before + window_axis.listed.after;
    bool all_touch = window_axis.extent() <= padded;
    for (int64_t start = 0; start + window_axis.extent() <= padded; start += window_axis.stride) {
      bool touches = false;
      for (int64_t tap = 0; tap < window_axis.size; ++tap) {
        const int64_t cell = start + tap * window_axis.dilation - window_axis.listed.before;
        touches = touches || (cell >= 0 && cell < n);
      }
      all_touch = all_touch && touches;
    }
    const bool is_refused =
        testing::missing_from_error([&] { WindowRule{.window_axis = window_axis}.output_size(n); }, {}).empty();
    REQUIRE_MESSAGE(is_refused != all_touch, "case ", code);
  }
}
