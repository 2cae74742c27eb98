#include "framework/formats/c/header.hpp"

#include <filesystem>

#include "backends/support/fail.hpp"
#include "framework/models/model_impl.hpp"

namespace tarn::c99 {
namespace {

bool is_ascii_letter(char letter) { return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'); }
bool is_letter_or_digit(char letter) { return is_ascii_letter(letter) || (letter >= '0' && letter <= '9'); }

std::string only_with(std::string text, std::string_view marks) {
  for (char& letter : text) {
    if (!is_letter_or_digit(letter) && marks.find(letter) == std::string_view::npos) letter = '_';
  }
  return text;
}

std::string in_capitals(std::string text) {
  for (char& letter : text) letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
  return text;
}

std::string string_literal(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    const bool is_plain =
        is_letter_or_digit(letter) || std::string_view(" _-.,()").find(letter) != std::string_view::npos;
    quoted += is_plain ? std::string(1, letter) : fmt::format("\\{:03o}", static_cast<uint8_t>(letter));
  }
  return quoted + "\"";
}

std::string numbered(const char* name, size_t number, size_t count) {
  return count == 1 ? name : fmt::format("{}_{}", name, number);
}

}  // namespace

std::string comment_text(std::string text) { return only_with(std::move(text), " ().,;:-"); }

Interface::Interface(const std::string& path, const Model& exported, std::vector<Shape> input_shapes,
                     std::vector<Shape> output_shapes)
    : model(exported), inputs(std::move(input_shapes)), outputs(std::move(output_shapes)) {
  const std::filesystem::path file = std::filesystem::path(path).filename();
  const std::string stem = file.stem();
  if (!file.has_extension()) fail("the file needs a name before .c");
  if (stem == "math" || stem == "stdint") fail("{}.h would hide the C library's header; choose another name", stem);
  if (only_with(stem, " .+-") != stem)
    fail("the file's name goes into an #include, so it may hold only ASCII letters, digits, spaces and _.+-");
  header_name = stem + ".h";
  prefix = only_with(stem, "");
  if (prefix.empty() || !is_ascii_letter(prefix[0])) prefix.insert(0, "model_");
}

std::string Interface::input_name(size_t number) const { return numbered("input", number, inputs.size()); }
std::string Interface::output_name(size_t number) const { return numbered("output", number, outputs.size()); }

std::string Interface::signature() const {
  std::string parameters;
  for (size_t i = 0; i < inputs.size(); ++i) parameters += fmt::format("const float* {}, ", input_name(i));
  for (size_t i = 0; i < outputs.size(); ++i) parameters += fmt::format("float* {}, ", output_name(i));
  return fmt::format("void {}_predict({}float* workspace)", prefix, parameters);
}

std::string Interface::header(int64_t workspace_floats) const {
  const std::string macro = in_capitals(prefix);
  std::string sizes;
  const auto add_size = [&](const std::string& name, const std::string& name_in_model, const Shape& shape) {
    sizes += fmt::format("#define {}_{}_SIZE {} /* {} {} */\n", macro, in_capitals(name), shape.size(),
                         comment_text(name_in_model), shape);
  };
  const Symbols symbols = model.inputs();
  for (size_t i = 0; i < inputs.size(); ++i)
    add_size(input_name(i), i < symbols.size() ? symbols[i].layer().name() : "input", inputs[i]);
  const std::vector<std::string> output_names = model.model_impl().output_names();
  for (size_t i = 0; i < outputs.size(); ++i)
    add_size(output_name(i), i < output_names.size() ? output_names[i] : "output", outputs[i]);
  sizes += fmt::format("#define {}_WORKSPACE_SIZE {}\n", macro, workspace_floats);
  if (const std::vector<std::string>& names = model.data_facts().class_names; !names.empty()) {
    sizes += fmt::format("\n/* An initializer for an array of strings. */\n#define {}_CLASS_NAMES {{ \\\n", macro);
    for (const std::string& name : names) sizes += fmt::format("  {}, \\\n", string_literal(name));
    sizes += "}\n";
  }
  return fmt::format(R"(/* The model "{0}", exported by tarn. */
#ifndef {1}_H_INCLUDED
#define {1}_H_INCLUDED

/* In floats. Arrays are in row-major order. */
{2}
#ifdef __cplusplus
extern "C" {{
#endif

/* Predicts one sample. No two arrays may overlap. The workspace need not be cleared, and holds nothing between calls,
 * so threads that each have one may call this at once. */
{3};

#ifdef __cplusplus
}}
#endif

#endif
)",
                     comment_text(model.name()), macro, sizes, signature());
}

}  // namespace tarn::c99
