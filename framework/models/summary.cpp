#include <iostream>

#include "backends/support/fail.hpp"
#include "framework/models/connections.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/reporting/text.hpp"

namespace tarn {

void Model::summary() const { summary(std::cout); }

std::vector<std::vector<std::string>> summary_rows(const Model& model) {
  require_weights(model);
  const Layers all = model.layers();
  const std::vector<Symbols> outputs = model.model_impl().layer_outputs();
  std::vector<std::vector<std::string>> rows{{"Layer", "Type", "Output shape", "Params"}};
  for (size_t i = 0; i < all.size(); ++i) {
    std::vector<std::string> shapes;
    for (const Symbol& output : outputs[i]) shapes.push_back(to_string(output.shape()));
    rows.push_back({all[i].name(), all[i].class_name(), comma_separated(shapes), with_commas(all[i].count_params())});
  }
  // In a Sequential, each layer is connected to the one above it.
  if (graph_of(model) != nullptr) {
    const Connections connections(model);
    rows[0].emplace_back("Connected to");
    for (size_t i = 0; i < all.size(); ++i) rows[i + 1].push_back(connections.text_of(all[i]));
  }
  return rows;
}

void Model::summary(std::ostream& stream) const {
  const std::vector<std::vector<std::string>> rows = summary_rows(*this);
  const int64_t total = count_params();
  int64_t trainable = 0;
  for (const Variable& weight : trainable_weights()) trainable += weight.shape().size();
  stream << "Model: " << name() << '\n'
         << table_text(rows, summary_params_column, summary_params_column + 1)
         << fmt::format("Total params: {} ({} trainable, {} not)\n", with_commas(total), with_commas(trainable),
                        with_commas(total - trainable));
}

}  // namespace tarn
