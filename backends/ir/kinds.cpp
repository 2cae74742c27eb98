#include <tarn/ir/kinds.hpp>

namespace tarn::ir {

Kind::Kind() = default;
Kind::Kind(const Kind& other) = default;
Kind::Kind(Kind&& other) noexcept = default;
Kind& Kind::operator=(const Kind& other) = default;
Kind& Kind::operator=(Kind&& other) noexcept = default;
Kind::~Kind() = default;

bool Kind::operator==(const Kind& other) const {
  return static_cast<const variant&>(*this) == static_cast<const variant&>(other);
}

}  // namespace tarn::ir
