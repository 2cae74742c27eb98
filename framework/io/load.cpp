#include "backends/fail.hpp"
#include "framework/data/files.hpp"
#include "framework/model_config.hpp"
#include "layers/config/json_text.hpp"

namespace tarn {

Model load_model(const std::string& path, const LoadOptions& options) {
  return at_place(path, [&] { return model_from_json(read_start(path, most_config_bytes + 1), options); });
}

}  // namespace tarn
