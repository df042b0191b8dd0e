#include "policy/sealed/scope.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/rewrite/viewer.hpp"

namespace trias::policy {

Refusal beyond_engine(const Field& field, std::string_view what) {
  return unsupported(fmt::format("column {} is encrypted and the engine has no key, so it can't be {}",
                                 column_display(*field.relation, *field.sealed), what),
                     "Select the column as it is, and store literals or parameters in it. A deterministic "
                     "one also allows =, IN, "
                     "joins and GROUP BY. With trusted_engine: true in the policy, all SQL works.");
}

void use_plainly(const Field& field, std::string_view what) {
  if (field.sealed != nullptr) throw beyond_engine(field, what);
  if (!field.constants) return;
  field.constants->is_used = true;
  if (field.constants->is_sealed) {
    throw unsupported("a value of a subquery is both stored in an encrypted column and used otherwise",
                      "Write it twice.");
  }
}

void use_plainly(const Fields& fields, std::string_view what) {
  for (const Field& field : fields) use_plainly(field, what);
}

const Field* find_field(const Fields& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

void rename_fields(Fields& fields, const std::vector<Node>& names) {
  for (std::size_t index = 0; index < std::min(names.size(), fields.size()); ++index) {
    if (!fields[index].is_gap) {
      fields[index].name = names[index].text();
      continue;
    }
    for (; index < fields.size(); ++index) {
      use_plainly(fields[index], "renamed by its position after another table's *");
      fields[index] = {.is_gap = fields[index].is_gap};
    }
  }
}

void Scope::add(const Scope& item) {
  sources.insert(item.sources.begin(), item.sources.end());
  columns.insert(columns.end(), item.columns.begin(), item.columns.end());
}

const Fields* Scope::find_query(std::string_view name) const {
  const auto found = queries.find(name);
  if (found != queries.end()) return &found->second;
  return outer != nullptr ? outer->find_query(name) : nullptr;
}

const Fields* Scope::find_source(std::string_view alias) const {
  const auto [first, end] = sources.equal_range(alias);
  if (first == end) return outer != nullptr ? outer->find_source(alias) : nullptr;
  if (std::next(first) == end) return &first->second;
  for (auto each = first; each != end; ++each)
    use_plainly(each->second, "told from a namesake table's: give each an alias");
  return nullptr;
}

Field Scope::resolve(const Reference& reference) const {
  bool is_certain = true;
  for (const Scope* scope = this; scope != nullptr && reference.length == 1; scope = scope->outer) {
    if (const Field* field = find_field(scope->columns, reference.name)) {
      if (!is_certain) use_plainly(*field, "named here without its table's name");
      return is_certain ? *field : Field{reference.name};
    }
    is_certain = is_certain && find_field(scope->columns, {}) == nullptr;
  }
  const Fields* source = find_source(reference.length == 1 ? reference.name : reference.qualifier);
  if (source == nullptr) return {reference.name};
  if (reference.length > 1 && !reference.is_star()) {
    if (const Field* field = find_field(*source, reference.name)) return *field;
    if (std::ranges::count(system_columns, reference.name) > 0) return {reference.name};
    // Or else it is a function of the whole row.
    if (find_field(*source, {}) != nullptr)
      use_plainly(*source, "selected beside unnamed columns that are then used by name");
  }
  use_plainly(*source, "part of a whole-row value");
  return {reference.name};
}

Fields Scope::expand(const Reference& star) const {
  const Fields* source = star.length == 1 ? &columns : find_source(star.qualifier);
  return source != nullptr ? *source : Fields{{.is_gap = true}};
}

}  // namespace trias::policy
