#include "framework/formats/c/helpers.hpp"

#include <array>
#include <string_view>

namespace tarn::c99 {
namespace {

struct Helper {
  std::string_view use;  ///< What code holds if it needs this one.
  std::string_view definition;
};

/// Each comes after those that it uses.
constexpr std::array helpers = std::to_array<Helper>({
    {"VECTOR_LOOP", R"~(/* Keeps a short loop a loop until the compiler has made vector instructions of it. */
#if defined(__clang__)
#define VECTOR_LOOP _Pragma("clang loop unroll(disable)")
#elif defined(__GNUC__) && __GNUC__ >= 8 && !defined(__OPTIMIZE_SIZE__)
#define VECTOR_LOOP _Pragma("GCC unroll 4")
#else
#define VECTOR_LOOP
#endif
)~"},
    {"float_bits", R"(typedef union {
  float value;
  uint32_t bits;
} float_bits;
)"},
    {"choose(", R"(/* condition ? a : b, without the branch that would keep a loop from being vectorised. */
static inline float choose(int condition, float a, float b) {
  const uint32_t mask = (uint32_t)0 - (uint32_t)condition;
  float_bits first, second;
  first.value = a;
  second.value = b;
  first.bits = (first.bits & mask) | (second.bits & ~mask);
  return first.value;
}
)"},
    {"relu(", "static inline float relu(float x) { return choose(x < 0.0f, 0.0f, x); }\n"},
    {"maximum(", "static inline float maximum(float a, float b) { return choose((a > b) | (a != a), a, b); }\n"},
    {"minimum(", "static inline float minimum(float a, float b) { return choose((a < b) | (a != a), a, b); }\n"},
    {"sign(", "static inline float sign(float x) { return choose(x > 0.0f, 1.0f, choose(x < 0.0f, -1.0f, x)); }\n"},
    {"floor_mod(", R"(/* With the sign of the divisor. */
static inline float floor_mod(float a, float b) {
  const float rest = fmodf(a, b);
  return rest != 0.0f && (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
}
)"},
    {"floor_divide(", R"(static inline float floor_divide(float a, float b) {
  return b != 0.0f && isfinite(a) && isfinite(b) ? rintf((a - floor_mod(a, b)) / b) : floorf(a / b);
}
)"},
    {"if_exact(", R"(/* From 2^24 on, a float may have rounded a whole number. An integer has no negative zero. */
static inline float if_exact(float x) { return fabsf(x) < 16777216.0f ? x + 0.0f : NAN; }
)"},
    {"to_integer(", R"(static inline float to_integer(float x, float lowest, float highest) {
  return x != x ? 0.0f : truncf(x < lowest ? lowest : x > highest ? highest : x) + 0.0f;
}
)"},
    {"exp_of_negative(",
     R"(/* exp(x) for x <= 0, as 2^n * exp(rest) with Taylor's series for the rest. Unlike expf, it can be vectorised. */
static inline float exp_of_negative(float x) {
  const float bounded = choose(x < -87.0f, -87.0f, x);
  float_bits rounded, power;
  /* Adding 1.5 * 2^23 leaves the nearest whole number in the lowest bits. */
  rounded.value = bounded * 1.44269504f + 12582912.0f;
  const int32_t n = (int32_t)(rounded.bits & 0x7FFFFFu) - 0x400000;
  /* log(2) comes in two parts, of which the first has few bits, so that its product is exact. */
  const float rest = bounded - (float)n * 0.693359375f + (float)n * 2.12194440e-4f;
  const float high = 1.0f / 24 + rest * (1.0f / 120 + rest * (1.0f / 720));
  const float series = 1.0f + rest * (1.0f + rest * (0.5f + rest * (1.0f / 6 + rest * high)));
  power.bits = (uint32_t)(n + 127) << 23;
  return choose(x < -87.0f, 0.0f, power.value * series);
}
)"},
    {"sigmoid(", R"(static inline float sigmoid(float x) {
  const float small = exp_of_negative(-fabsf(x));
  return choose(x < 0.0f, small, 1.0f) / (1.0f + small);
}
)"},
    {"softplus(", "static inline float softplus(float x) { return relu(x) + log1pf(exp_of_negative(-fabsf(x))); }\n"},
    {"hyperbolic_tangent(", R"(/* Near 0 the quotient would lose its digits, so Taylor's series serves there. */
static inline float hyperbolic_tangent(float x) {
  const float small = exp_of_negative(-2.0f * fabsf(x));
  const float square = x * x;
  const float series = x + x * square * (-1.0f / 3 + square * (2.0f / 15 + square * (-17.0f / 315 + square * (62.0f / 2835))));
  return choose(square < 0.0625f, series, copysignf((1.0f - small) / (1.0f + small), x));
}
)"},
    {"error_function(", R"(/* Abramowitz and Stegun's formula 7.1.26, and Taylor's series near 0. */
static inline float error_function(float x) {
  const float square = x * x;
  const float t = 1.0f / (1.0f + 0.3275911f * fabsf(x));
  const float tail = t * (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
  const float high = 0.1f + square * (-1.0f / 42 + square * (1.0f / 216 + square * (-1.0f / 1320)));
  const float series = 1.12837917f * (x + x * square * (-1.0f / 3 + square * high));
  return choose(square < 0.25f, series, copysignf(1.0f - tail * exp_of_negative(-square), x));
}
)"},
});

}  // namespace

std::string helpers_for(const std::string& code) {
  std::string text;
  for (auto helper = helpers.rbegin(); helper != helpers.rend(); ++helper) {
    const bool is_used = code.find(helper->use) != std::string::npos || text.find(helper->use) != std::string::npos;
    if (is_used) text.insert(0, std::string(helper->definition) + "\n");
  }
  return text;
}

}  // namespace tarn::c99
