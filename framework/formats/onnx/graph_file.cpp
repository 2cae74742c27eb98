#include "framework/formats/onnx/graph_file.hpp"

#include <queue>
#include <unordered_map>

#include "backends/support/fail.hpp"

namespace tarn::onnx {

std::string FileNode::place() const {
  return fmt::format("node '{}' ({})", name.empty() && !outputs.empty() ? outputs[0] : name, type);
}

std::string GraphFile::add_constant(const Tensor& value) {
  // No name in a file holds a zero byte.
  std::string unused = '\0' + std::to_string(constants.size());
  constants[unused] = value;
  return unused;
}

void GraphFile::sort_nodes() {
  std::set<std::string> given{""};
  for (const FileInput& input : inputs) given.insert(input.name);
  const auto is_given = [&](const std::string& value) { return given.contains(value) || constants.contains(value); };
  std::unordered_map<std::string, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].outputs) {
      if (output.empty()) continue;
      if (is_given(output) || !producers.emplace(output, i).second) fail("the value '{}' is given twice", output);
    }
  }

  std::map<size_t, size_t> waiting_inputs;  // For each node that is needed.
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<size_t> unvisited;
  const auto require = [&](const std::string& value) {
    const auto found = producers.find(value);
    if (found == producers.end()) fail("nothing in the graph gives the value '{}'", value);
    if (waiting_inputs.emplace(found->second, 0).second) unvisited.push_back(found->second);
    return found->second;
  };
  for (const std::string& output : outputs) {
    if (output.empty() || !is_given(output)) require(output);
  }
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  while (!unvisited.empty()) {
    const size_t node = unvisited.back();
    unvisited.pop_back();
    for (const std::string& input : nodes[node].inputs) {
      if (is_given(input)) continue;
      readers[require(input)].push_back(node);
      ++waiting_inputs[node];
    }
    if (waiting_inputs[node] == 0) ready.push(node);
  }

  std::vector<FileNode> sorted;
  while (!ready.empty()) {
    const size_t node = ready.top();
    ready.pop();
    sorted.push_back(nodes[node]);
    for (const size_t reader : readers[node]) {
      --waiting_inputs[reader];
      if (waiting_inputs[reader] == 0) ready.push(reader);
    }
  }
  for (const auto& [node, waiting] : waiting_inputs) {
    if (waiting > 0) fail("the graph has a cycle, which {} is on or behind", nodes[node].place());
  }
  nodes = std::move(sorted);
}

}  // namespace tarn::onnx
