#pragma once

#include <tarn/model.hpp>

namespace tarn {

/// A layer that several nested models hold is described in each of them, under one "shared_object_id". An instance
/// keeps those numbers for this thread while one config is written or read.
class SharedLayers {
 public:
  /// For reading.
  SharedLayers();
  /// For writing.
  explicit SharedLayers(const Model& model);
  SharedLayers(const SharedLayers&) = delete;
  SharedLayers& operator=(const SharedLayers&) = delete;
  ~SharedLayers();

  static void mark(const Layer& layer, Config& description);
  /// What `make` gave for an earlier description of the same layer, or gives now.
  static Layer made_once(const Config& description, const std::function<Layer()>& make);

 private:
  std::map<const LayerImpl*, int64_t> numbers_;
  std::map<std::string, Layer> made_;
  SharedLayers* outer_;
};

}  // namespace tarn
