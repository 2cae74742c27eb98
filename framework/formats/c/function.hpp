// One C function that computes one node. Every value is a float: a bool is 0 or 1, and an integer its number.
#pragma once

#include <variant>

#include "autograd/capture/recording.hpp"
#include "backends/support/fail.hpp"

namespace tarn::c99 {

/// A float holds every whole number up to this one.
inline constexpr int64_t largest_exact_integer = int64_t{1} << 24;

/// Whether floats hold all its values exactly, or it has floats already.
bool fits_floats(const Tensor& constant);

/// The shortest text that C reads as this float.
std::string literal(float value);

/// One term of an index. A variable without a name is always 0.
struct Term {
  std::string variable;
  int64_t step = 1;
};

/// "y * 96 + x * 3 + 1".
std::string sum_of(const std::vector<Term>& terms, int64_t constant = 0);
/// "x + y * 96", or just the pointer.
std::string advanced(const std::string& pointer, const std::string& offset);

class Function {
 public:
  /// What a call passes for a parameter: a value of the step, or a table that the function made.
  using Argument = std::variant<ir::Ref, Tensor>;

  /// Closes the loops and blocks that are opened while it lives.
  class Scope {
   public:
    explicit Scope(Function& function) : function_(function), depth_(function.depth_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Function& function_;
    int depth_;
  };

  Function(const capture::Recording& recording, const ir::Node& node) : recording_(recording), node_(node) {}

  const ir::Node& node() const { return node_; }
  const Shape& input_shape(size_t operand) const { return node_.inputs[operand].shape; }
  const Shape& output_shape(size_t number = 0) const { return node_.outputs[number].shape; }
  DType dtype_of(const ir::Ref& ref) const { return recording_.program.spec_of(ref).dtype; }
  /// No tensor unless the operand is a constant.
  Tensor constant(size_t operand) const { return recording_.constant_of(node_.inputs[operand]); }

  /// These declare a parameter, and give its name. A table of int32 is one of C's int.
  std::string input(size_t operand, const std::string& name);
  std::string output(size_t number, const std::string& name);
  std::string table(const Tensor& values, const std::string& name);

  template <class... Args>
  void line(fmt::format_string<Args...> text, Args&&... args) {
    add_line(fmt::vformat(text, fmt::make_format_args(args...)));
  }
  /// The head of a block, without its brace.
  void open(const std::string& head);
  /// Opens a loop from 0, and gives its variable. A loop of one turn is left out, and its variable has no name.
  std::string loop(const std::string& variable, int64_t count);
  /// A loop in blocks of `width`, whose last block overlaps the one before if need be. It gives the block's start.
  std::string blocks(const std::string& variable, int64_t count, int64_t width);
  /// One statement for each j below `count`, in a loop that is to become vector instructions.
  void lanes(int64_t count, const std::string& statement);

  /// The first word of the function's name, and what it does.
  std::string kind;
  std::string description;

  const std::vector<Argument>& arguments() const { return arguments_; }
  /// From the parameters to the closing brace.
  std::string definition() const;

 private:
  void add_line(const std::string& text);
  std::string declare(const char* type, const std::string& name, Argument argument);

  const capture::Recording& recording_;
  const ir::Node& node_;
  std::vector<std::string> parameters_;
  std::vector<Argument> arguments_;
  std::string body_;
  int depth_ = 1;
};

}  // namespace tarn::c99
