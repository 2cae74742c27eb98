// Turns the nodes of an ONNX graph into layers.
//
// ONNX has images channels-first, and tarn's kernels and Keras's have them channels-last. So a value may exist in two
// layouts, each made when a layer first needs it. Convolution and pooling take and give it channels-last, elementwise
// nodes take what there is, and so a CNN transposes once, at its input.
#pragma once

#include <tarn/model.hpp>

#include "framework/formats/onnx/probe.hpp"

namespace tarn::onnx {

enum class Layout {
  as_filed,
  channels_last  ///< With axis 1 moved to the end.
};

class ModelBuilder {
 public:
  explicit ModelBuilder(const ProbedGraph& probed);
  Model build();

  /// Whether a value is neither a constant nor shape arithmetic.
  bool is_data(const std::string& value) const { return symbols_.contains(value); }
  /// No tensor unless that input is a constant.
  Tensor constant(const FileNode& node, size_t input) const;
  /// The node that alone reads a value which is no output of the graph, or null.
  const FileNode* only_reader(const std::string& value) const;
  const FileNode* producer(const std::string& value) const;

  bool has(const std::string& value, Layout layout) const { return symbols_.at(value).contains(layout); }
  Symbol symbol(const std::string& value, Layout layout);
  void define(const std::string& value, Layout layout, const Symbol& result);
  /// For a node that treats all axes alike.
  Layout handiest_layout(const FileNode& node) const;

  /// A name that no other layer has.
  std::string name_for(const FileNode& node, const std::string& suffix = {});
  /// Calls a layer with these weights. Nodes that have the same weights and settings share one layer.
  Symbol call_weighted(const FileNode& node, const std::function<Layer()>& make, const Symbol& x,
                       const Tensors& weights, const std::string& more_inputs = {});
  /// As an OnnxOperator layer.
  void add_operator(const FileNode& node, Layout layout);

  const ProbedGraph& graph;

 private:
  class OperatorWriter;

  std::string unique_name(const std::string& wanted);
  void add_input(const FileInput& input);
  void note_weight_use(const std::string& constant);

  std::map<std::string, std::map<Layout, Symbol>> symbols_;
  std::map<std::string, const FileNode*> producers_;
  std::map<std::string, std::vector<const FileNode*>> readers_;
  std::map<std::string, Layer> weighted_layers_;
  std::map<std::string, int> weight_uses_;
  std::map<std::string, int> name_counts_;
  Symbols inputs_;
};

/// Makes a node of Keras's own layers. False if there are none for it.
bool add_keras_layers(ModelBuilder& builder, const FileNode& node);

/// The place of an axis in a layout.
int64_t axis_in(Layout layout, int64_t axis, int rank);
/// A constant that broadcasts to `rank` axes, for a value in that layout.
Tensor constant_in(Layout layout, const Tensor& constant, int rank);

}  // namespace tarn::onnx
