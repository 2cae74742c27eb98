#include "tests/support/support.hpp"

#include <malloc.h>
#include <sys/wait.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "backends/support/fail.hpp"

namespace tarn::testing {

Tensor floats(const Shape& shape, const std::vector<float>& values) { return {shape, values}; }
Tensor integers(const Shape& shape, const std::vector<int64_t>& values) { return {shape, values}; }
Tensor noise(const Shape& shape, int64_t seed) { return random::normal(shape, {.seed = seed}); }

std::string difference(const Tensor& got, const Tensor& expected, double tolerance) {
  if (got.shape() != expected.shape())
    return fmt::format("the shape is {}; expected {}", got.shape(), expected.shape());
  const std::vector<double> actual = got.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double scale = 0;
  for (const double value : wanted) scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  if (scale == 0) scale = 1;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool is_same = actual[i] == wanted[i] || (std::isnan(actual[i]) && std::isnan(wanted[i]));
    if (is_same || std::abs(actual[i] - wanted[i]) <= tolerance * scale) continue;
    return fmt::format("element {} of {} is {}; expected {}", i, got.shape(), actual[i], wanted[i]);
  }
  return "";
}

std::string missing_from(const std::string& text, const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    if (text.find(word) == std::string::npos) return fmt::format("no \"{}\" in: {}", word, text.substr(0, 4000));
  }
  return "";
}

std::string missing_from_error(const std::function<void()>& action, const std::vector<std::string>& words) {
  try {
    action();
  } catch (const Error& error) {
    return missing_from(error.what(), words);
  }
  return "nothing was thrown";
}

TemporaryFolder::TemporaryFolder() : path_((std::filesystem::temp_directory_path() / "tarn-test-XXXXXX").string()) {
  if (mkdtemp(path_.data()) == nullptr) fail("cannot make {}", path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(const std::string& name, const std::string& bytes) const {
  std::ofstream(path(name), std::ios::binary) << bytes;
  return path(name);
}

ScopedSetting::ScopedSetting(const char* name, const char* value) : name_(name) {
  if (const char* earlier = std::getenv(name)) earlier_ = earlier;
  setenv(name, value, 1);
}

ScopedSetting::~ScopedSetting() {
  if (earlier_) {
    setenv(name_, earlier_->c_str(), 1);
  } else {
    unsetenv(name_);
  }
}

std::string contents_of(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

int64_t heap_bytes() { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); }

std::string source_path(const std::string& name) {
  const char* root = std::getenv("TARN_TEST_FILES");
  return fmt::format("{}/{}", root != nullptr ? root : TARN_SOURCE_DIR, name);
}

Device tested_device() {
  constexpr int skipped = 77;
  const char* name = std::getenv("TARN_TEST_DEVICE");
  try {
    return name != nullptr ? name : "cpu";
  } catch (const Error& error) {
    fmt::print("skipped: {}\n", error.what());
    std::exit(skipped);
  }
}

CommandResult run_tarn(const TemporaryFolder& folder, const std::string& arguments, const std::string& launcher) {
  const int status = std::system(
      fmt::format("cd '{}' && {} '{}' {} >stdout 2>stderr", folder.path(), launcher, TARN_BINARY_DIR "/tarn", arguments)
          .c_str());
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), contents_of(folder.path("stdout")),
          contents_of(folder.path("stderr"))};
}

std::string sequential_json(const std::string& shape, const std::string& layers, const std::string& more) {
  return R"({"class_name": "Sequential", "config": {"layers": [{"class_name": "InputLayer", "config": {"batch_shape": [null, )" +
         shape + "]}}, " + layers + "]}" + more + "}";
}

}  // namespace tarn::testing
