#include "framework/models/shared_layers.hpp"

#include <utility>

#include "framework/models/model_impl.hpp"

namespace tarn {
namespace {

constexpr const char* sharing_key = "shared_object_id";
thread_local SharedLayers* innermost_sharing = nullptr;

/// The layers that a layer's config describes: a model's, and a built-in wrapper's.
Layers described_within(const Layer& holder) {
  if (is_builtin_model(holder)) return Model(holder).layers();
  Layers described;
  if (holder.impl().state().is_users) return described;
  for (const auto& [key, inner] : holder.impl().state().inner) described.push_back(inner);
  return described;
}

}  // namespace

SharedLayers::SharedLayers() : outer_(std::exchange(innermost_sharing, this)) {}

SharedLayers::SharedLayers(const Model& model) : SharedLayers() {
  std::map<const LayerImpl*, int> holders;
  for (const Layer& holder : layers_within(model)) {
    for (const Layer& layer : described_within(holder)) {
      const int count = ++holders[&layer.impl()];
      if (count == 2) numbers_.emplace(&layer.impl(), std::ssize(numbers_) + 1);
    }
  }
}

SharedLayers::~SharedLayers() { innermost_sharing = outer_; }

void SharedLayers::mark(const Layer& layer, Config& description) {
  if (innermost_sharing == nullptr) return;
  const auto found = innermost_sharing->numbers_.find(&layer.impl());
  if (found != innermost_sharing->numbers_.end()) description.set(sharing_key, found->second);
}

Layer SharedLayers::made_once(const Config& description, const std::function<Layer()>& make) {
  if (innermost_sharing == nullptr || description[sharing_key].is_null()) return make();
  // A layer that someone has copied and renamed by hand may still carry the number.
  const std::string identity = Config::list({description[sharing_key], description["config"]["name"]}).dump();
  std::map<std::string, Layer>& made = innermost_sharing->made_;
  if (!made.contains(identity)) made.emplace(identity, make());
  return made.at(identity);
}

}  // namespace tarn
