#include <tarn/fields.hpp>
#include <tarn/weight_options.hpp>

#include <cmath>
#include <numeric>
#include <span>

#include "backends/core/threefry.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

/// Draws one number after another from a seed.
class Draws {
 public:
  explicit Draws(int64_t seed) : key_(split_words(seed)) {}

  double uniform(double low, double high) { return low + (high - low) * unit_interval(next().low); }
  double normal() { return standard_normal(next()); }
  /// Within two deviations.
  double truncated_normal() {
    double value = normal();
    while (std::abs(value) > 2) value = normal();
    return value;
  }

 private:
  WordPair next() { return threefry(key_, split_words(count_++)); }

  WordPair key_;
  uint64_t count_ = 0;
};

using Fill = std::function<void(const Shape&, Draws&, std::span<double>)>;
/// Binds an initializer's own keys, and gives what fills a weight.
using Maker = std::function<Fill(Fields&)>;

template <class Draw>
Fill independent(Draw draw) {
  return [draw](const Shape& /*shape*/, Draws& draws, std::span<double> values) {
    for (double& value : values) value = draw(draws);
  };
}

Fill filled_with(double value) {
  return independent([value](Draws& /*draws*/) { return value; });
}

/// Draws with mean 0 and variance 1. As in Keras, "normal" is truncated.
std::function<double(Draws&)> unit_variance_draw(const std::string& distribution) {
  constexpr double truncated_deviation = 0.87962566103423978;  // Of a standard normal within two deviations.
  if (distribution == "uniform") return [](Draws& draws) { return draws.uniform(-std::sqrt(3.0), std::sqrt(3.0)); };
  if (distribution == "untruncated_normal") return [](Draws& draws) { return draws.normal(); };
  return [](Draws& draws) { return draws.truncated_normal() / truncated_deviation; };
}

/// The variance is scale / fan. A kernel of (3, 3, 16, 32) has a fan-in of 3 * 3 * 16 and a fan-out of 3 * 3 * 32.
Fill variance_scaling(double scale, const std::string& mode, const std::string& distribution) {
  if (!(scale > 0)) fail("scale must be above 0, got {}", scale);
  const int fan_kind = choice_of("mode", mode, {"fan_in", "fan_out", "fan_avg"});
  choice_of("distribution", distribution, {"uniform", "untruncated_normal", "truncated_normal", "normal"});
  const std::function<double(Draws&)> draw = unit_variance_draw(distribution);
  return [=](const Shape& shape, Draws& draws, std::span<double> values) {
    const auto fan = [&](int other_axis) {
      return static_cast<double>(shape.rank() < 2 ? shape.size() : shape.with(other_axis, 1).size());
    };
    const double fans[] = {fan(-1), fan(-2), (fan(-1) + fan(-2)) / 2};
    const double deviation = std::sqrt(scale / std::max(1.0, fans[fan_kind]));
    for (double& value : values) value = deviation * draw(draws);
  };
}

/// Gram and Schmidt's method on normal vectors, over the matrix of (all other axes, last axis).
void fill_orthogonal(double gain, const Shape& shape, Draws& draws, std::span<double> values) {
  if (shape.rank() < 2) fail("the orthogonal initializer needs at least two axes, got shape {}", shape);
  const int64_t columns = shape[-1];
  const int64_t rows = shape.size() / columns;
  std::vector<std::vector<double>> basis(std::min(rows, columns), std::vector<double>(std::max(rows, columns)));
  for (int64_t i = 0; i < std::ssize(basis); ++i) {
    std::vector<double>& vector = basis[i];
    const auto dot = [&](const auto& other) {
      return std::inner_product(vector.begin(), vector.end(), other.begin(), 0.0);
    };
    for (double& value : vector) value = draws.normal();
    for (int64_t earlier = 0; earlier < i; ++earlier) {
      const double overlap = dot(basis[earlier]);
      for (size_t j = 0; j < vector.size(); ++j) vector[j] -= overlap * basis[earlier][j];
    }
    const double length = std::sqrt(dot(vector));
    for (int64_t j = 0; j < std::ssize(vector); ++j) {
      vector[j] /= length;
      values[rows < columns ? i * columns + j : j * columns + i] = gain * vector[j];
    }
  }
}

double number(Fields& fields, std::string_view key, double value) {
  fields(key, value);
  return value;
}

Maker normal_maker(double (Draws::*draw)()) {
  return [draw](Fields& fields) {
    const double mean = number(fields, "mean", 0);
    const double stddev = number(fields, "stddev", 0.05);
    return independent([=](Draws& draws) { return mean + stddev * (draws.*draw)(); });
  };
}

Maker preset(double scale, const char* mode, const char* distribution) {
  return [=](Fields& /*fields*/) { return variance_scaling(scale, mode, distribution); };
}

Fill make_variance_scaling(Fields& fields) {
  std::string mode = "fan_in";
  std::string distribution = "truncated_normal";
  fields("mode", mode);
  fields("distribution", distribution);
  return variance_scaling(number(fields, "scale", 1), mode, distribution);
}

Fill make_identity(Fields& fields) {
  return [gain = number(fields, "gain", 1)](const Shape& shape, Draws& /*draws*/, std::span<double> values) {
    if (shape.rank() != 2) fail("the identity initializer needs two axes, got shape {}", shape);
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = i / shape[1] == i % shape[1] ? gain : 0;
  };
}

/// By Keras's class name.
const std::map<std::string, Maker>& makers() {
  static const std::map<std::string, Maker> all{
      {"Zeros", [](Fields& /*fields*/) { return filled_with(0); }},
      {"Ones", [](Fields& /*fields*/) { return filled_with(1); }},
      {"Constant", [](Fields& fields) { return filled_with(number(fields, "value", 0)); }},
      {"RandomUniform",
       [](Fields& fields) {
         return independent([low = number(fields, "minval", -0.05),
                             high = number(fields, "maxval", 0.05)](Draws& draws) { return draws.uniform(low, high); });
       }},
      {"RandomNormal", normal_maker(&Draws::normal)},
      {"TruncatedNormal", normal_maker(&Draws::truncated_normal)},
      {"VarianceScaling", make_variance_scaling},
      {"GlorotUniform", preset(1, "fan_avg", "uniform")},
      {"GlorotNormal", preset(1, "fan_avg", "truncated_normal")},
      {"HeUniform", preset(2, "fan_in", "uniform")},
      {"HeNormal", preset(2, "fan_in", "truncated_normal")},
      {"LecunUniform", preset(1, "fan_in", "uniform")},
      {"LecunNormal", preset(1, "fan_in", "truncated_normal")},
      {"Orthogonal",
       [](Fields& fields) -> Fill { return std::bind_front(fill_orthogonal, number(fields, "gain", 1)); }},
      {"Identity", make_identity}};
  return all;
}

std::string class_name_of(const std::string& name) {
  static const std::map<std::string, std::string> aliases{{"uniform", "RandomUniform"},
                                                          {"normal", "RandomNormal"},
                                                          {"zero", "Zeros"},
                                                          {"one", "Ones"},
                                                          {"OrthogonalInitializer", "Orthogonal"},
                                                          {"IdentityInitializer", "Identity"}};
  if (aliases.contains(name)) return aliases.at(name);
  std::vector<std::string> known;
  for (const auto& entry : makers()) {
    known.push_back(snake_case(entry.first));
    if (known.back() == snake_case(name)) return entry.first;
  }
  fail("unknown initializer '{}'{}", name, suggestion(snake_case(name), known));
}

Initializer with_options(const char* class_name, Config::Members options, std::optional<int64_t> seed) {
  options.emplace_back("seed", to_config(seed));
  return Initializer(keras_object("keras.initializers", class_name, Config::object(std::move(options))));
}

}  // namespace

Initializer::Initializer(const Config& config) {
  const NamedConfig named(config);
  named.require_keras_class("initializer");
  const std::string class_name = class_name_of(named.name);
  Fields fields(named.options);
  std::optional<int64_t> own_seed;
  fields("seed", own_seed);
  fields.ignore({"dtype"});
  fields.unsupported("input_axes", nullptr);
  fields.unsupported("output_axes", nullptr);
  const Fill fill = makers().at(class_name)(fields);
  fields.finish();

  Config options = named.options;
  for (const char* key : {"dtype", "input_axes", "output_axes"}) options.erase(key);  // Not every Keras takes them.
  if (options["distribution"] == "normal") options.set("distribution", "truncated_normal");
  config_ = keras_object("keras.initializers", class_name, options);
  function_ = [fill, own_seed](const Shape& shape, int64_t seed) {
    Draws draws(own_seed.value_or(seed));
    return Tensor::generate(
        {shape, DType::float64},
        [&](void* data) { fill(shape, draws, std::span(static_cast<double*>(data), shape.size())); }, Device::host());
  };
}

void from_config(const Config& config, Initializer& value) {
  try {
    value = Initializer(config);
  } catch (const Error& error) {
    // A saved model's weights replace the initial ones, so an initializer of its author's must not stop it loading.
    if (!config.is_object() || std::string_view(error.what()).find("did you mean") != std::string_view::npos) throw;
    warn(fmt::format("{}; the layer's default initializer is used instead", error.what()));
  }
}

namespace initializers {

Initializer Constant(double value) {
  return Initializer(keras_object("keras.initializers", "Constant", Config::object({{"value", value}})));
}

Initializer RandomUniform(double minval, double maxval, std::optional<int64_t> seed) {
  return with_options("RandomUniform", {{"minval", minval}, {"maxval", maxval}}, seed);
}

Initializer RandomNormal(double mean, double stddev, std::optional<int64_t> seed) {
  return with_options("RandomNormal", {{"mean", mean}, {"stddev", stddev}}, seed);
}

Initializer TruncatedNormal(double mean, double stddev, std::optional<int64_t> seed) {
  return with_options("TruncatedNormal", {{"mean", mean}, {"stddev", stddev}}, seed);
}

Initializer VarianceScaling(double scale, const std::string& mode, const std::string& distribution,
                            std::optional<int64_t> seed) {
  return with_options("VarianceScaling", {{"scale", scale}, {"mode", mode}, {"distribution", distribution}}, seed);
}

Initializer Orthogonal(double gain, std::optional<int64_t> seed) {
  return with_options("Orthogonal", {{"gain", gain}}, seed);
}

}  // namespace initializers
}  // namespace tarn
