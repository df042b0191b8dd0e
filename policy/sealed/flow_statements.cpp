#include <algorithm>

#include "policy/rewrite/copy.hpp"
#include "policy/sealed/flow.hpp"

namespace trias::policy {
namespace {

Field constants_of(std::vector<Node> nodes) {
  return {.constants = std::make_shared<Constants>(Constants{std::move(nodes)})};
}

bool has_gap(const Fields& fields) { return std::ranges::any_of(fields, &Field::is_gap); }

Scope named(std::string_view alias, Fields fields, Node column_aliases) {
  rename_fields(fields, column_aliases.items());
  return {.sources = {{alias, fields}}, .columns = fields};
}

}  // namespace

std::optional<Sealing> trace_sealed_values(Rewrite& rewrite, Node statement, bool is_unmasked) {
  Sealing sealing;
  Flow(rewrite, sealing, is_unmasked).trace(statement);
  if (sealing.literals.empty() && sealing.parameters.empty() && sealing.results.empty() && !sealing.copy)
    return std::nullopt;
  return sealing;
}

void Flow::trace(Node statement) {
  if (statement.is("CopyStmt")) return copy(statement);
  if (statement.is("AlterTableStmt")) return alter_table(statement);
  Node inner = statement;
  bool is_stored = false;
  for (; inner["query"]; inner = inner["query"]) is_stored = is_stored || inner["into"];
  const Fields outputs = query(inner, nullptr);
  inputs_.number_parameters();
  if (is_stored || inner["intoClause"]) use_plainly(outputs, "copied into a new table");
  if (statement.is("PrepareStmt") && !sealing_.parameters.empty()) {
    throw unsupported("PREPARE can't have a parameter for an encrypted column, since the engine has no key",
                      "Use the driver's prepared statements.");
  }
  for (const Field& field : outputs) {
    if (field.sealed == nullptr) {
      use_plainly(field);
      continue;
    }
    if (!field.has_origin) throw beyond_engine(field, "the result of a scalar subquery");
    sealing_.results[{field.relation->oid, field.sealed->number}] = sealed_column(field);
    // An expanded view's columns come from the tables behind it.
    if (!is_unmasked_ && rewrite_.viewer.must_expand(*field.relation))
      throw beyond_engine(field, "read through a view that computes on hidden data");
  }
}

Fields Flow::query(Node statement, const Scope* outer) {
  Scope scope{outer};
  with(statement["withClause"], scope);
  return statement["relation"] ? write(statement, scope) : select(statement, scope);
}

void Flow::with(Node clause, Scope& scope) {
  const std::vector<Node> queries = clause["ctes"].items();
  if (clause["recursive"].flag()) {
    for (const Node& each : queries) scope.queries[each["ctename"].text()] = {{.is_gap = true}};
  }
  for (const Node& each : queries) {
    Fields fields = query(each["ctequery"], &scope);
    // An earlier query may have read it as plain.
    if (clause["recursive"].flag()) use_plainly(fields, "a result of WITH RECURSIVE");
    rename_fields(fields, each["aliascolnames"].items());
    scope.queries[each["ctename"].text()] = std::move(fields);
  }
}

Fields Flow::select(Node statement, Scope& scope) {
  Fields outputs;
  if (statement["larg"]) {
    outputs = query(statement["larg"], &scope);
    use_plainly(outputs, "part of a set operation");
    use_plainly(query(statement["rarg"], &scope), "part of a set operation");
    for (Field& field : outputs) field.opened = nullptr;  // its type is now that of either side
  } else if (statement["valuesLists"]) {
    outputs = values(statement["valuesLists"], scope);
  } else {
    from(statement["fromClause"], scope);
    outputs = select_list(statement["targetList"], scope);
  }
  for (const char* clause : {"whereClause", "havingClause", "windowClause", "limitOffset", "limitCount"})
    plain(statement[clause], scope);
  order_and_group(statement, outputs, scope);
  return outputs;
}

Fields Flow::values(Node rows, const Scope& scope) {
  std::vector<std::vector<Node>> columns;
  for (const Node& row : rows.items()) {
    const std::vector<Node> items = row.items();
    columns.resize(std::max(columns.size(), items.size()));
    for (std::size_t index = 0; index < items.size(); ++index) columns[index].push_back(items[index]);
  }
  Fields fields;
  for (std::vector<Node>& column : columns) {
    for (const Node& item : column) plain(item, scope);
    const bool expands = std::ranges::any_of(column, is_star);
    fields.push_back(std::ranges::all_of(column, is_input) ? constants_of(std::move(column))
                                                           : Field{.is_gap = expands});
  }
  return fields;
}

Field Flow::output(Node item, const Scope& scope) {
  if (is_input(item)) return constants_of({item});
  if (!item.is("TypeCast") || !item["arg"].is("ColumnRef")) return passed_on(item, scope);
  Field field = value(item["arg"], scope);
  if (!field.constants || field.cast) use_plainly(field);
  field.cast = item;
  return field;
}

Fields Flow::select_list(Node list, const Scope& scope) {
  Fields fields;
  for (const Node& target : list.items()) {
    const Node item = target["val"];
    if (item.is("ColumnRef") && is_star(item)) {
      const Fields all = scope.expand(Reference(item));
      fields.insert(fields.end(), all.begin(), all.end());
      continue;
    }
    Field& field = fields.emplace_back(output(item, scope));
    field.is_gap = is_star(item);
    if (target["name"]) field.name = target["name"].text();
  }
  return fields;
}

Field Flow::output_or_value(Node item, const Fields& outputs, const Scope& scope) {
  if (item.is("A_Const")) {
    rewrite_.depends_on_literals = true;
    const auto position = static_cast<std::size_t>(item["ival"]["ival"].integer());
    for (std::size_t index = 0; index < std::min(position, outputs.size()); ++index) {
      if (outputs[index].is_gap) {
        use_plainly(Fields(outputs.begin() + static_cast<std::ptrdiff_t>(index), outputs.end()),
                    "found by its position after another table's *");
        return {};
      }
    }
    return position >= 1 && position <= outputs.size() ? outputs[position - 1] : Field();
  }
  const bool is_bare_name = item.is("ColumnRef") && Reference(item).length == 1;
  const Field* output = is_bare_name ? find_field(outputs, Reference(item).name) : nullptr;
  return output != nullptr ? *output : passed_on(item, scope);
}

void Flow::order_and_group(Node statement, const Fields& outputs, const Scope& scope) {
  for (const Node& item : statement["sortClause"].items())
    use_plainly(output_or_value(item["node"], outputs, scope), "sorted");
  for (const Node& item : statement["groupClause"].items()) {
    require_equality(output_or_value(item, outputs, scope));
    // Here a column of FROM comes before an output of the same name.
    if (item.is("ColumnRef")) require_equality(passed_on(item, scope));
  }
  const std::vector<Node> distinct = statement["distinctClause"].items();
  if (distinct.size() == 1 && distinct[0].type().empty())
    return (void)std::ranges::for_each(outputs, require_equality);
  for (const Node& item : distinct) require_equality(output_or_value(item, outputs, scope));
}

void Flow::from(Node list, Scope& scope) {
  for (const Node& item : list.items()) scope.add(from_item(item, scope));
}

// `before` has the items that a LATERAL one may use.
Scope Flow::from_item(Node item, const Scope& before) {
  if (item.is("JoinExpr")) return join(item, before);
  const Node aliases = item["alias"]["colnames"];
  if (item.is("RangeVar")) {
    const Fields* named_query = item["schemaname"] ? nullptr : before.find_query(item["relname"].text());
    return named(alias_of(item), named_query != nullptr ? *named_query : table_fields(item, false), aliases);
  }
  if (item.is("RangeTableSample")) {
    for (const char* part : {"args", "repeatable"}) plain(item[part], before);
    return from_item(item["relation"], before);
  }
  if (item.is("RangeSubselect")) {
    const Scope apart{before.outer, before.queries};
    return named(alias_of(item), query(item["subquery"], item["lateral"].flag() ? &before : &apart), aliases);
  }
  plain(item, before);
  return named(alias_of(item), {{.is_gap = true}}, {});
}

Scope Flow::join(Node item, const Scope& before) {
  const Scope left = from_item(item["larg"], before);
  Scope lateral = before;
  lateral.add(left);
  const Scope right = from_item(item["rarg"], lateral);
  Scope both{before.outer, before.queries};
  both.add(left);
  both.add(right);
  plain(item["quals"], both);
  const Fields merged = merge_columns(item, left.columns, right.columns);
  std::erase_if(both.columns, [&](const Field& field) { return find_field(merged, field.name) != nullptr; });
  both.columns.insert(both.columns.begin(), merged.begin(), merged.end());
  if (item["isNatural"].flag() && has_gap(both.columns)) both.columns = {{.is_gap = true}};
  if (item["join_using_alias"]) both.sources.emplace(item["join_using_alias"]["aliasname"].text(), merged);
  return item["alias"] ? named(alias_of(item), both.columns, item["alias"]["colnames"]) : both;
}

Fields Flow::merge_columns(Node item, const Fields& left, const Fields& right) {
  std::vector<std::string_view> names;
  for (const Node& name : item["usingClause"].items()) names.push_back(name.text());
  if (item["isNatural"].flag()) {
    if (find_field(left, {}) != nullptr || find_field(right, {}) != nullptr) {
      for (const Fields* side : {&left, &right}) use_plainly(*side, "in a NATURAL join with such a table");
    }
    for (const Field& field : left) {
      if (!field.name.empty() && find_field(right, field.name) != nullptr) names.push_back(field.name);
    }
  }
  Fields merged;
  for (const std::string_view name : names) {
    const auto side = [&](const Fields& fields) {
      return find_field(fields, name) != nullptr ? *find_field(fields, name) : Field{name};
    };
    const Field first = side(left);
    const Field second = side(right);
    compare(first, second);
    Field& field = merged.emplace_back(item["jointype"].text() == "JOIN_RIGHT" ? second : first);
    if (first.opened == nullptr || second.opened == nullptr || first.opened->slot != second.opened->slot)
      field.opened = nullptr;
    if (field.sealed != nullptr &&
        (item["jointype"].text() == "JOIN_FULL" || first.sealed->slot != second.sealed->slot))
      throw beyond_engine(field, "merged by this join: write its condition with ON");
  }
  return merged;
}

// As the subject reads them, or else as they are stored.
Fields Flow::table_fields(Node range_var, bool as_stored) const {
  const Viewer& viewer = rewrite_.viewer;
  const Relation* relation = viewer.resolve(range_var);
  if (relation == nullptr) return {{.is_gap = true}};
  Fields fields;
  for (const Column& column : relation->columns) {
    const Sight sight = as_stored || is_unmasked_ ? Sight::plain : viewer.sight(column);
    if (sight == Sight::omitted) continue;
    Field& field = fields.emplace_back(Field{.name = column.name, .relation = relation});
    field.is_masked = sight == Sight::masked && viewer.is_masked_by_proxy(column);
    if (column.is_opaque() && (sight == Sight::plain || field.is_masked)) field.sealed = &column;
    if (is_unmasked_ && column.slot != nullptr && column.slot->trusted) field.opened = &column;
  }
  return fields;
}

void Flow::copy(Node statement) {
  Fields copied;
  if (statement["query"]) {
    copied = query(statement["query"], nullptr);
    if (has_gap(copied)) use_plainly(copied, "copied beside another table's *");
  } else {
    const Node table = statement["relation"];
    const Fields all = table_fields(table, statement["is_from"].flag());
    for (const Column* column : copied_columns(rewrite_.viewer, statement, *rewrite_.viewer.resolve(table))) {
      if (const Field* field = find_field(all, column->name)) copied.push_back(*field);
    }
    plain(statement["whereClause"], named(alias_of(table), all, {}));
  }
  if (std::ranges::none_of(copied, [](const Field& field) { return field.sealed != nullptr; })) return;
  std::vector<std::string> names;
  for (const Field& field : copied) {
    if (field.sealed == nullptr) use_plainly(field);
    names.emplace_back(field.name);
    sealing_.copied.push_back(field.sealed != nullptr ? std::optional(sealed_column(field)) : std::nullopt);
  }
  sealing_.copy = read_copy_options(statement, names);
}

// Checks and indexes are judged afterwards, with the rest of the catalog.
void Flow::alter_table(Node statement) {
  const Scope table = named(alias_of(statement["relation"]), table_fields(statement["relation"], true), {});
  for (const Node& command : statement["cmds"].items()) {
    const std::string_view kind = command["subtype"].text();
    const Field* column = command["name"] ? find_field(table.columns, command["name"].text()) : nullptr;
    // The decision on DDL lets it only be widened.
    if (column != nullptr && column->sealed != nullptr && kind == "AT_AlterColumnType") continue;
    if (column != nullptr && kind == "AT_ColumnDefault" && command["def"]) {
      assign(*column, command["def"], table);
    } else {
      plain(command["def"], table);
    }
  }
}

}  // namespace trias::policy
