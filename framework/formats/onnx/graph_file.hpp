// What an ONNX file holds.
#pragma once

#include <tarn/config.hpp>
#include <tarn/tensor.hpp>

#include <map>
#include <set>
#include <string_view>

namespace tarn::onnx {

struct FileNode {
  std::string name;
  std::string type;
  std::vector<std::string> inputs;  ///< An absent one has no name.
  std::vector<std::string> outputs;
  Config attributes = Config::object();

  bool has(size_t input) const { return input < inputs.size() && !inputs[input].empty(); }
  /// "node 'conv1' (Conv)".
  std::string place() const;
};

struct FileInput {
  std::string name;
  DType dtype = DType::float32;
  std::optional<Shape> shape{};
};

struct GraphFile {
  std::string name;
  int64_t operator_set = 0;
  std::vector<FileInput> inputs;
  std::vector<std::string> outputs;
  std::vector<FileNode> nodes;  ///< Only those that the outputs need, each after those that feed it.
  std::map<std::string, Tensor> constants;
  /// The constants that may be weights: initializers of several floats, and what is made from them.
  std::set<std::string> learned;
  std::map<std::string, std::string> metadata;

  /// Adds one under a name that nothing else has, and gives that.
  std::string add_constant(const Tensor& value);
  /// Drops the nodes that no output needs, and orders the rest. A cycle or a value that nothing gives is an error.
  void sort_nodes();
};

/// External data is read only from within `folder`, and not at all without one.
GraphFile read_graph_file(std::string_view bytes, const std::optional<std::string>& folder);

}  // namespace tarn::onnx
