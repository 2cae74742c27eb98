// Finds an ONNX graph's shapes by running it on placeholders, and from runs at several sizes, which of them are free.
#pragma once

#include <unordered_map>

#include "framework/formats/onnx/graph_file.hpp"
#include "layers/onnx/node_call.hpp"

namespace tarn::onnx {

/// One run. Data is a placeholder, and what follows from constants and shapes is worked out.
class Probe {
 public:
  Probe(const GraphFile& file, const std::vector<Shape>& input_shapes);

  void run(const FileNode& node);
  void run_all();

  /// Of an input, a constant, or a result so far.
  Argument operator[](const std::string& value) const;
  Shape shape(const std::string& value) const { return (*this)[value].tensor.shape(); }
  NodeCall call_of(const FileNode& node) const;
  /// `NodeCall::worked_sizes` of the node that gave this value.
  const Integers& worked_sizes(const FileNode& node) const { return worked_sizes_.at(node.outputs.back()); }

 private:
  bool gives_known_values(const FileNode& node) const;

  const GraphFile* file_;
  std::unordered_map<std::string, Argument> values_;
  std::unordered_map<std::string, Integers> worked_sizes_;
  int64_t known_bytes_ = 0;
};

/// A graph that is ready to become layers: its constants are folded, and its batch is freed if that changes no result.
class ProbedGraph {
 public:
  /// `sample_shapes` may take the place of the declared ones.
  ProbedGraph(GraphFile given, const std::vector<Shape>& sample_shapes);
  ProbedGraph(const ProbedGraph&) = delete;
  ProbedGraph& operator=(const ProbedGraph&) = delete;

  /// With `unknown` for each size that is free.
  TensorSpec spec(const std::string& value) const;
  /// Whether the value is no constant, and yet depends on no data.
  bool is_shape_arithmetic(const std::string& value) const;
  bool have_same_first_axis(const std::string& a, const std::string& b) const;
  const Probe& base() const { return probes_.front(); }

  GraphFile file;
  /// Why the samples of a batch cannot be taken apart; empty if they can.
  std::string mixing;

 private:
  std::vector<Shape> shapes_at(int64_t batch, int64_t free_size) const;
  void probe_sizes(int64_t batch);
  void fold(const std::function<bool(const FileNode&)>& is_constant, const Probe& source);
  void fold_constants();
  void simplify_nodes();
  void probe_free_batch();
  void probe_fixed_batch();
  /// Whether it has replaced the node.
  bool replace_gather_of_all(FileNode& node);
  void free_batch_in(FileNode& node, const Probe& larger);
  void find_mixing(const Probe& larger);

  std::vector<Shape> declared_;
  bool has_free_sizes_ = false;  ///< Besides the batch.
  int64_t base_size_ = 0;
  std::vector<Probe> probes_;
};

}  // namespace tarn::onnx
