#pragma once

#include <memory>
#include <optional>
#include <string>

namespace tarn {

namespace numerics {
class Checker;
}

/// Where a NaN or an infinity came from.
struct NonFiniteSource {
  std::string layer{};       ///< Its path, such as "net/encoder/dense". Empty outside every layer, as in a loss.
  std::string op{};          ///< Empty if no op made the value, because it was in a weight or an input.
  std::string weight{};      ///< The variable that held the value, if one did.
  bool is_gradient = false;  ///< Whether the value arose in the gradient of `op`, and not in its output.
};

/// While it lives, its thread runs op by op, and throws an Error that names the layer and op that first made a NaN or
/// an infinity.
///
///     const NumericsCheck check;
///     model.fit(x, y);  // layer 'net/root' (Sqrt): the gradient of op 'sqrt' holds inf at (2, 0) ...
///
/// Such a value is traced from op to op, and is an error once it reaches a layer's output, a built-in layer's input, a
/// loss, a gradient that a tape returns, or a variable. So one that `where` masks out, or a mask of minus infinity
/// before a softmax, is none. Make it before any tape or vmap, and outside any CapturedStep.
class NumericsCheck {
 public:
  NumericsCheck();
  NumericsCheck(const NumericsCheck&) = delete;
  NumericsCheck& operator=(const NumericsCheck&) = delete;
  ~NumericsCheck();

  /// What the latest error was about. Nothing if there was none.
  std::optional<NonFiniteSource> source() const;

 private:
  std::unique_ptr<numerics::Checker> checker_;
};

}  // namespace tarn
