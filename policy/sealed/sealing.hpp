// What the proxy must seal and open for one statement, since the engine can't.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "policy/model/policy.hpp"
#include "policy/sql/syntax.hpp"
#include "policy/values/copy_options.hpp"
#include "policy/values/values.hpp"

namespace trias::policy {

struct SealedColumn {
  ValueType type;
  int size = 0;  // pg_type.typlen
  std::uint32_t key = 0;
  std::optional<Mask> mask;  // to apply once a value is open
};

using Casts = std::vector<ValueType>;  // the innermost first

struct SealedInput {
  SealedColumn column;
  bool is_compared = false;  // rather than stored
  Casts casts;
};

struct SealedLiteral : SealedInput {
  Span source;
  Span place;             // for `excluded.c`, not where the literal stands
  bool is_typed = false;  // a cast to bytea surrounds the place
};

struct SealedParameter : SealedInput {
  // Both from 0. One that has several uses is sent again for each, after the client's own.
  std::size_t source = 0;
  std::size_t sent = 0;
};

struct SealedDefault {
  SealedColumn column;
  std::string type;    // as SQL
  std::string sealed;  // as bytea's text
};

struct Sealing {
  std::vector<SealedLiteral> literals;
  std::vector<SealedParameter> parameters;
  std::size_t parameter_count = 0;  // that the client's text has
  // By the relation and column number that a RowDescription gives as their origin.
  std::map<std::pair<std::uint32_t, int>, SealedColumn> results;
  std::optional<CopyOptions> copy;
  std::vector<std::optional<SealedColumn>> copied;

  // For a query of the system catalogs, by the text that the engine prints for each.
  std::map<std::string, SealedDefault, std::less<>> defaults;

  bool opens() const { return !results.empty() || copy || !defaults.empty(); }
};

}  // namespace trias::policy
