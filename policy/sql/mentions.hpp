// What a text could refer to, judged from its tokens alone. It errs only by listing too much, so it also
// serves for PL/pgSQL and for syntax that the parser doesn't know.
#pragma once

#include <set>
#include <string>

#include "policy/sql/lexer.hpp"

namespace trias::policy {

using NameSet = std::set<std::string, std::less<>>;

struct Mentions {
  Mentions() = default;
  explicit Mentions(const Tokens& tokens);

  NameSet names;       // every name, keyword and operator
  NameSet relations;   // names that stand where a table could
  NameSet calls;       // names before a bracket
  NameSet attributes;  // names after a dot, since x.f also calls f(x)

  bool may_call(std::string_view name) const { return calls.contains(name) || attributes.contains(name); }
};

template <typename Set, typename Other>
const std::string* first_common(const Set& names, const Other& others) {
  for (const std::string& name : names) {
    if (others.contains(name)) return &name;
  }
  return nullptr;
}

}  // namespace trias::policy
