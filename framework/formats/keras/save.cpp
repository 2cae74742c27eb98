#include <ctime>

#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"
#include "framework/formats/keras/weights.hpp"
#include "framework/formats/zip_file.hpp"
#include "framework/models/custom_model.hpp"
#include "framework/models/data_facts.hpp"
#include "framework/models/model_impl.hpp"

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

void save_archive(const Model& model, const std::string& path, const SaveOptions& options) {
  warn_of_shared_members(model);
  write_file(path, [&](const ByteSink& write) {
    write(zip_bytes({{"metadata.json", metadata(model)},
                     {"config.json", model.to_json()},
                     {"model.weights.h5", weight_tree_bytes(model, options)}}));
  });
}

void save_weight_tree(const Model& model, const std::string& path, const SaveOptions& options) {
  write_file(path, [&](const ByteSink& write) {
    require_weights(model);
    write(weight_tree_bytes(model, options));
  });
}

}  // namespace tarn
