#include "policy/values/widening.hpp"

#include <algorithm>
#include <array>

#include "policy/values/decimal.hpp"
#include "policy/values/wire.hpp"

namespace trias::policy {

bool widens(ValueType from, ValueType to) {
  using namespace type_oid;
  if (from.oid == to.oid && from.typmod == to.typmod) return true;
  constexpr std::array integers{int2, int4, int8};
  if (const auto* const rank = std::ranges::find(integers, to.oid); rank != integers.end())
    return std::ranges::find(integers, from.oid) < rank;

  const bool is_unbounded = to.typmod < values::typmod_bias;
  const bool was_bounded = from.typmod >= values::typmod_bias;
  if (from.oid == numeric && to.oid == numeric) {
    return is_unbounded || (was_bounded && values::scale_of(from.typmod) == values::scale_of(to.typmod) &&
                            values::precision_of(from.typmod) <= values::precision_of(to.typmod));
  }
  const auto is_unpadded = [](ValueType type) { return type.oid == text || type.oid == varchar; };
  return is_unpadded(from) && is_unpadded(to) && (is_unbounded || (was_bounded && from.typmod <= to.typmod));
}

}  // namespace trias::policy
