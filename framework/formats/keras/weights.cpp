#include "framework/formats/keras/weights.hpp"

#include "framework/formats/keras/cudnn_weights.hpp"
#include "layers/config/names.hpp"

namespace tarn {

void LoadedValues::add(const std::string& owner, const Variable& variable, const Shape& stored_shape,
                       const std::function<Tensor()>& read) {
  if (stored_shape != variable.shape() && skips_mismatch_) {
    skipped_.push_back(variable.name());
    return;
  }
  if (stored_shape != variable.shape()) {
    fail("{}: weight '{}' has shape {}, but the file's has shape {}", owner, variable.name(), variable.shape(),
         stored_shape);
  }
  values_.emplace_back(variable, read());
}

void LoadedValues::add_all(const std::string& owner, const Variables& variables, const Hdf5Reader& file,
                           const std::vector<std::string>& datasets) {
  if (datasets.size() != variables.size()) {
    std::vector<std::string> expected;
    std::vector<std::string> found;
    for (const Variable& variable : variables) expected.push_back(to_string(variable.shape()));
    for (const std::string& dataset : datasets) found.push_back(to_string(file.shape(dataset)));
    fail("{} has {} weights [{}], but the file has {} for it [{}]", owner, expected.size(), comma_separated(expected),
         found.size(), comma_separated(found));
  }
  std::vector<Shape> shapes;
  for (const std::string& dataset : datasets) shapes.push_back(file.shape(dataset));
  const std::vector<WeightConversion> conversions = cudnn_conversions(variables, shapes);
  for (size_t i = 0; i < variables.size(); ++i) {
    if (!used_datasets_.insert(datasets[i]).second) {
      fail("{}: the file lists the weight '{}' twice", owner, datasets[i]);
    }
    const auto read = [&] {
      const Tensor stored = file.read(datasets[i], variables[i].dtype());
      return conversions[i] ? conversions[i](stored) : stored;
    };
    add(owner, variables[i], conversions[i] ? variables[i].shape() : shapes[i], read);
  }
}

void LoadedValues::add_optimizer_state(const Model& model, const Hdf5Reader& file,
                                       const std::vector<std::string>& datasets) {
  Variables state = optimizer_state(model);
  if (datasets.empty() || !model.compile_options()) return;
  if (state.empty()) {
    warn("the state of the file's optimizer is left out with it, so a copy that is saved from here starts afresh");
    return;
  }
  const size_t scalars = model.compile_options()->optimizer.variables({}).size();
  if (datasets.size() == scalars) state.resize(scalars);                                    // It had taken no step yet.
  if (scalars == 2 && datasets.size() + 1 == state.size()) state.erase(state.begin() + 1);  // tf.keras stores no rate.
  const auto fits = [&](const Variable& variable, const std::string& dataset) {
    return file.shape(dataset) == variable.shape();
  };
  if (std::equal(state.begin(), state.end(), datasets.begin(), datasets.end(), fits)) {
    add_all("the optimizer", state, file, datasets);
    return;
  }
  warn(fmt::format("the file's {} optimizer variables do not fit the optimizer's {}, so it starts afresh",
                   datasets.size(), state.size()));
}

void LoadedValues::change(const Variable& variable, const std::function<Tensor(const Tensor&)>& function) {
  for (auto& [target, value] : values_) {
    if (target == variable) value = function(value);
  }
}

void LoadedValues::require_used(const std::string& dataset) const {
  if (!used_datasets_.contains(dataset)) fail("the stored weight '{}' belongs to no layer of the model", dataset);
}

void LoadedValues::assign() const {
  for (const auto& [variable, value] : values_) variable.assign(value);
}

}  // namespace tarn
