// Gradient-checks every pooling layer, in each rank and both data formats.
#include <tarn/tarn.hpp>

#include <iostream>

namespace {

using namespace tarn;

/// Each layer's class name without its rank, and its options.
const std::vector<std::pair<std::string, std::string>> kinds{
    {"MaxPooling", R"({"pool_size": 2, "strides": 1, "dilation_rate": 2, "padding": "same"})"},
    {"MinPooling", R"({"pool_size": 3, "strides": 2, "ceil_mode": true})"},
    {"AveragePooling", R"({"pool_size": 3, "strides": 2, "padding": "same"})"},
    {"AveragePooling", R"({"pool_size": 3, "strides": 2, "padding": 1, "count_include_pad": true})"},
    {"LPPooling", R"({"norm_type": 3, "pool_size": 2})"},
    {"AdaptiveMaxPooling", R"({"output_size": 3})"},
    {"AdaptiveAveragePooling", R"({"output_size": 3})"},
    {"GlobalMaxPooling", "{}"},
    {"GlobalAveragePooling", "{}"},
    {"FractionalMaxPooling", R"({"pool_size": 2, "output_ratio": 0.7})"},
    {"SpatialPyramidPooling", R"({"levels": [1, 2]})"},
    {"MaxUnpooling", "{}"}};

Layer make(const std::string& class_name, const std::string& options, const char* data_format) {
  Config config = Config::parse(options);
  config.set("data_format", data_format);
  return layer_from_config(Config::object({{"class_name", class_name}, {"config", config}}));
}

}  // namespace

int main() {
  int failures = 0;
  for (const auto& [kind, options] : kinds) {
    for (int rank = 1; rank <= 3; ++rank) {
      for (const char* format : {"channels_last", "channels_first"}) {
        const std::string suffix = std::to_string(rank) + "D";
        const Shape sizes = Shape{7, 5, 6}.slice(0, rank);
        Tensors inputs{
            random::normal(DataFormat(format).channels_first() ? join({2, 3}, sizes) : join(join({2}, sizes), {3}))};
        std::string settings = options;
        if (kind == "MaxUnpooling") {
          inputs = make("MaxPooling" + suffix, R"({"return_indices": true})", format).call(inputs);
          settings = R"({"output_size": )" + to_config(sizes).dump() + "}";
        }

        const GradcheckReport report = gradcheck(make(kind + suffix, settings, format), inputs, {.samples = 64});
        std::cout << (report.passed() ? "ok      " : "FAILED  ") << kind << suffix << ' ' << format << ' ' << settings
                  << '\n';
        if (!report.passed()) std::cout << report << '\n';
        failures += report.passed() ? 0 : 1;
      }
    }
  }
  return failures == 0 ? 0 : 1;
}
