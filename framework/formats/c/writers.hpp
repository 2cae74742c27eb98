// The body of the C function for each kind of node.
#pragma once

#include "framework/formats/c/function.hpp"
#include "framework/formats/c/lowering.hpp"

namespace tarn::c99 {

/// A kind that prediction does not have is an error.
void write_node(Function& f);

/// Declares an expression's parameters, and writes its statements wherever they are needed.
class ExpressionWriter {
 public:
  ExpressionWriter(Function& f, const FusedExpression& fused);

  /// index_of(runs) indexes an input, and `product` is the value that an epilogue starts from. Gives the result's name.
  std::string write(const std::function<std::string(const ir::Expression::Runs&)>& index_of,
                    const std::string& product = {}) const;

 private:
  Function& f_;
  const FusedExpression& fused_;
  std::vector<std::string> inputs_;  ///< A parameter's name, or a number.
  std::vector<bool> is_number_;
};

void write_expression(Function& f, const FusedExpression& fused);
/// For the nodes on integers, which no expression has taken in.
void write_elementwise(Function& f);

void write_conv(Function& f, const ConvSpec& spec);
void write_matmul(Function& f);
void write_recurrence(Function& f, const ir::Recurrence& kind);
void write_pool(Function& f, const ir::Pool& kind);
void write_reduction(Function& f, const ir::Reduce& kind);
/// One running float drifts by up to 3e-5 over this many terms, and by more in proportion.
inline constexpr int64_t most_terms_of_plain_sum = 1024;
/// Sets totals[j] for each j below `columns` to a sum of up to `terms` terms, which it adds in blocks. `open_terms`
/// opens the loops over the terms, and gives a pointer to the term of the first column.
void write_long_sums(Function& f, const std::string& totals, int64_t columns, int64_t terms,
                     const std::function<std::string()>& open_terms);
void write_softmax(Function& f, bool takes_log);

void write_copy(Function& f);
void write_transpose(Function& f, const std::vector<int64_t>& axes);
void write_slice(Function& f, const ir::Placement& at);
void write_pad(Function& f, const ir::Pad& kind);
void write_concatenation(Function& f, int axis);
void write_unstack(Function& f, int axis);
void write_gather(Function& f);
void write_scatter_add(Function& f);
void write_resample(Function& f);

}  // namespace tarn::c99
