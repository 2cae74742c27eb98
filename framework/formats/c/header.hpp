// The header of an exported model, and the names in it. Nothing that a model or a file is called can leave its comment,
// identifier or string.
#pragma once

#include <tarn/model.hpp>

namespace tarn::c99 {

struct Interface {
  /// For the C file at `path`.
  Interface(const std::string& path, const Model& exported, std::vector<Shape> input_shapes,
            std::vector<Shape> output_shapes);

  /// "input", or "input_0" for one of several.
  std::string input_name(size_t number) const;
  std::string output_name(size_t number) const;
  /// "void net_predict(const float* input, ...)".
  std::string signature() const;
  std::string header(int64_t workspace_floats) const;

  const Model& model;
  std::vector<Shape> inputs;
  std::vector<Shape> outputs;
  std::string header_name;
  std::string prefix;  ///< The file's stem as an identifier.
};

/// With an underscore for each character that could mean something in a comment.
std::string comment_text(std::string text);

}  // namespace tarn::c99
