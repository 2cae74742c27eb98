#include <ctime>

#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"
#include "framework/formats/keras/weights.hpp"
#include "framework/formats/zip_file.hpp"
#include "framework/models/custom_model.hpp"
#include "framework/models/data_facts.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/finite_weights.hpp"

namespace tarn {
namespace {

std::string metadata(const Model& model) {
  const std::time_t now = std::time(nullptr);
  std::tm time{};
  gmtime_r(&now, &time);
  const std::string date = fmt::format("{}-{:02}-{:02}@{:02}:{:02}:{:02}", time.tm_year + 1900, time.tm_mon + 1,
                                       time.tm_mday, time.tm_hour, time.tm_min, time.tm_sec);
  // The Keras version is the one whose format and arithmetic the file follows.
  return Config::object({{"keras_version", "3.15.1"},
                         {"date_saved", date},
                         {format_version_key, format_version_for(model.data_facts())},
                         {data_facts_key, to_config(model.data_facts())}})
      .dump();
}

}  // namespace

void Model::save(const std::string& path) const { save(path, {}); }
void Model::save_weights(const std::string& path) const { save_weights(path, {}); }

void Model::save(const std::string& path, const SaveOptions& options) const {
  if (!path.ends_with(".keras")) {
    fail("{}: a model is saved as a .keras file, and Keras opens it under no other suffix", path);
  }
  check_finite_before_saving(*this, path);
  warn_of_shared_members(*this);
  write_file(path, [&](const ByteSink& write) {
    write(zip_bytes({{"metadata.json", metadata(*this)},
                     {"config.json", to_json()},
                     {"model.weights.h5", weight_tree_bytes(*this, options)}}));
  });
}

void Model::save_weights(const std::string& path, const SaveOptions& options) const {
  if (!path.ends_with(".weights.h5")) {
    fail("{}: weights are saved as a .weights.h5 file, and Keras opens them under no other suffix", path);
  }
  check_finite_before_saving(*this, path);
  write_file(path, [&](const ByteSink& write) {
    require_weights(*this);
    write(weight_tree_bytes(*this, options));
  });
}

}  // namespace tarn
