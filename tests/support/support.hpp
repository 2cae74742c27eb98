#pragma once

#include <doctest/doctest.h>

#include <tarn/tarn.hpp>

#include <ostream>

namespace tarn::testing {

Tensor floats(const Shape& shape, const std::vector<float>& values);
Tensor integers(const Shape& shape, const std::vector<int64_t>& values);
/// Standard normal float32 values.
Tensor noise(const Shape& shape, int64_t seed);

/// Empty if the two agree within `tolerance` times the largest expected magnitude, which counts as 1 if all are 0.
/// Otherwise it names the first element that differs.
std::string difference(const Tensor& got, const Tensor& expected, double tolerance = 1e-6);
/// Empty if `action` throws an Error whose message holds each of `words`.
std::string missing_from_error(const std::function<void()>& action, const std::vector<std::string>& words);

/// Empty if `text` holds each of `words`.
std::string missing_from(const std::string& text, const std::vector<std::string>& words);

#define CHECK_CONTAINS(text, ...) CHECK_EQ(::tarn::testing::missing_from(text, {__VA_ARGS__}), std::string())
#define CHECK_CLOSE(...) CHECK_EQ(::tarn::testing::difference(__VA_ARGS__), std::string())
#define CHECK_ERROR(expression, ...) \
  CHECK_EQ(::tarn::testing::missing_from_error([&] { static_cast<void>(expression); }, {__VA_ARGS__}), std::string())

/// A folder that is removed with all it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string path(const std::string& name = "") const { return path_ + "/" + name; }
  /// Returns the file's path.
  std::string write(const std::string& name, const std::string& bytes) const;

 private:
  std::string path_;
};

/// Sets a variable of the environment while it lives.
class ScopedSetting {
 public:
  ScopedSetting(const char* name, const char* value);
  ScopedSetting(const ScopedSetting&) = delete;
  ScopedSetting& operator=(const ScopedSetting&) = delete;
  ~ScopedSetting();

 private:
  const char* name_;
  std::optional<std::string> earlier_;
};

std::string contents_of(const std::string& path);

constexpr bool is_sanitized = TARN_IS_SANITIZED;
/// What malloc has handed out. Under AddressSanitizer, which finds leaks by itself, it is 0.
int64_t heap_bytes();

/// A file of the source tree, or of the copy of it that TARN_TEST_FILES names.
std::string source_path(const std::string& name);

/// "cpu", or the device that TARN_TEST_DEVICE names. If that one cannot be opened, the test exits as skipped.
Device tested_device();

struct CommandResult {
  int status = 0;
  std::string out;
  std::string err;
};

/// Runs the tarn program in `folder`, behind the shell words of `launcher`.
CommandResult run_tarn(const TemporaryFolder& folder, const std::string& arguments, const std::string& launcher = "");

/// A Sequential's JSON, from the shape of one sample and its layers as JSON.
std::string sequential_json(const std::string& shape, const std::string& layers, const std::string& more = "");

}  // namespace tarn::testing
