#pragma once

#include <fmt/core.h>
#include <tarn/error.hpp>
#include <tarn/shape.hpp>

/// Shapes and types appear in messages as `to_string` gives them.
template <class T>
requires std::same_as<T, tarn::Shape> || std::same_as<T, tarn::DType>
struct fmt::formatter<T> {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    auto out = context.out();
    for (const char letter : tarn::to_string(value)) *out++ = letter;
    return out;
  }
};

namespace tarn {

/// Throws an Error with the formatted message.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::vformat(message, fmt::make_format_args(args...)));
}

/// Ends a function whose switch names every enumerator. Unlike `default:`, it lets the compiler find a missing one.
template <class Enum>
[[noreturn]] void fail_for_enumerator(Enum value) {
  fail("{} is not a value of its enum", static_cast<int>(value));
}

/// Runs `work` in an error context: any Error gets "place: " in front of its message. A place that is costly to format
/// may be a function that gives it.
template <class Place, class Work>
decltype(auto) in_context(const Place& place, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    if constexpr (std::is_invocable_v<Place>) {
      fail("{}: {}", place(), error.what());
    } else {
      fail("{}: {}", place, error.what());
    }
  }
}

/// Only A to Z change, whatever the locale.
inline std::string lowered(std::string text) {
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

/// "a, b, c".
inline std::string comma_separated(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text.append(text.empty() ? "" : ", ").append(word);
  return text;
}

}  // namespace tarn
