#include "proxy/session/descriptions.hpp"

#include <algorithm>

#include "proxy/wire/message.hpp"

namespace trias::proxy {
namespace {

constexpr std::uint32_t first_user_oid = 16384;

struct FieldDescription {
  explicit FieldDescription(wire::Cursor& cursor)
      : name(cursor.string()),
        table(cursor.int32()),
        number(cursor.int16()),
        type{static_cast<std::uint32_t>(cursor.int32())},
        size(cursor.int16()) {
    type.typmod = cursor.int32();
    format = cursor.int16();
  }

  std::string_view name;
  std::uint32_t table;
  std::uint16_t number;
  policy::ValueType type;
  std::uint16_t size;
  std::uint16_t format;
};

// The engine describes a domain by its base type and typmod, and a parameter by the domain itself.
const policy::Slot* slot_of(const policy::Catalog& catalog, policy::ValueType type) {
  if (type.oid < first_user_oid) return nullptr;
  if (const auto found = catalog.slots.find(type.typmod);
      found != catalog.slots.end() && found->second.stored == type.oid)
    return &found->second;
  for (const auto& [id, slot] : catalog.slots) {
    if (slot.domain == type.oid || slot.stored == type.oid) return &slot;
  }
  return nullptr;
}

// Less those whose name several results have.
policy::Origins sure_origins(std::string_view body, policy::Origins origins) {
  if (origins.empty()) return origins;
  std::set<std::string_view> names;
  wire::Cursor cursor(body);
  for (int left = cursor.int16(); left > 0; --left) {
    const FieldDescription field(cursor);
    if (!names.insert(field.name).second) origins.erase(std::string(field.name));
  }
  return origins;
}

std::uint32_t inferred_type(const policy::SealedParameter& parameter) {
  return (parameter.casts.empty() ? parameter.column.type : parameter.casts.front()).oid;
}

std::vector<std::uint32_t> read_types(std::string_view list) {
  wire::Cursor cursor(list);
  std::vector<std::uint32_t> types(cursor.int16());
  for (std::uint32_t& type : types) type = cursor.int32();
  return types;
}

std::string write_types(const std::vector<std::uint32_t>& types) {
  std::string message;
  {
    wire::Writer list(message, 't');
    list.int16(types.size());
    for (const std::uint32_t type : types) list.int32(static_cast<std::int32_t>(type));
  }
  return message.substr(wire::header_size);
}

}  // namespace

std::string column_signature(std::string_view body) {
  std::string signature = "columns";
  wire::Cursor cursor(body);
  for (int left = body.empty() ? 0 : cursor.int16(); left > 0; --left) {
    const FieldDescription field(cursor);
    signature.append(field.name).append(1, '\0').append(std::to_string(field.type.oid)).push_back('\0');
  }
  return signature;
}

std::string declare_columns(std::string_view body, const policy::Catalog& catalog, Execution* execution) {
  const std::shared_ptr<const policy::Plan> plan =
      execution != nullptr ? execution->subject->decision.plan : nullptr;
  wire::Cursor cursor(body);
  std::vector<OpenedField> opened(cursor.int16());
  const policy::Origins origins = plan ? sure_origins(body, plan->origins) : policy::Origins();
  std::string message;
  {
    wire::Writer description(message, 'T');
    description.int16(opened.size());
    for (OpenedField& each : opened) {
      FieldDescription field(cursor);
      if (const policy::Slot* slot = slot_of(catalog, field.type)) {
        field.type = {slot->type.oid, field.type.typmod == slot->id ? slot->type.typmod : -1};
        field.size = slot->size;
      } else if (plan && plan->sealing && plan->sealing->results.contains({field.table, field.number}) &&
                 field.type.oid == policy::type_oid::bytea) {
        each = {&plan->sealing->results.at({field.table, field.number}),
                static_cast<policy::Format>(field.format)};
        field.type = each.column->type;
        field.size = each.column->size;
      }
      if (const auto origin = origins.find(field.name); origin != origins.end() && field.table == 0) {
        field.table = origin->second.relation;
        field.number = origin->second.column;
      }
      description.string(field.name)
          .int32(static_cast<std::int32_t>(field.table))
          .int16(field.number)
          .int32(static_cast<std::int32_t>(field.type.oid))
          .int16(field.size)
          .int32(field.type.typmod)
          .int16(field.format);
    }
  }
  if (plan && plan->sealing) execution->opened = {plan, std::move(opened)};
  return message.substr(wire::header_size);
}

std::vector<std::uint32_t> client_parameter_types(const Statement& statement) {
  std::vector<std::uint32_t> types = read_types(statement.parameter_types);
  types.resize(std::max(types.size(), statement.plan().sealing.value().parameter_count));
  std::ranges::replace(types, policy::type_oid::unknown, 0);
  return types;
}

std::string engine_parameter_types(const Statement& statement) {
  if (!statement.seals_parameters()) return statement.parameter_types;
  std::vector<std::uint32_t> types = client_parameter_types(statement);
  for (const policy::SealedParameter& parameter : statement.plan().sealing.value().parameters) {
    types.resize(std::max(types.size(), parameter.sent + 1));
    // Its other uses no longer tell the engine its type.
    if (types[parameter.source] == 0) types[parameter.source] = inferred_type(parameter);
    types[parameter.sent] = policy::type_oid::bytea;
  }
  return write_types(types);
}

void fix_parameter_types(Statement& statement, const std::vector<std::uint32_t>& inferred) {
  if (statement.came_by_sql || statement.seals_parameters() || inferred.empty()) return;
  std::vector<std::uint32_t> types = read_types(statement.parameter_types);
  types.resize(inferred.size());
  for (std::size_t index = 0; index < types.size(); ++index) {
    // A sealed column's type changes with its key.
    if (inferred[index] < first_user_oid) types[index] = inferred[index];
  }
  statement.parameter_types = write_types(types);
}

std::string declare_parameters(std::string_view body, const policy::Catalog& catalog,
                               const Statement* statement) {
  std::vector<std::uint32_t> types = read_types(body);
  for (std::uint32_t& type : types) {
    if (const policy::Slot* slot = slot_of(catalog, {type})) type = slot->type.oid;
  }
  if (statement == nullptr || !statement->seals_parameters()) return write_types(types);
  const std::vector<std::uint32_t> given = client_parameter_types(*statement);
  types.resize(given.size());
  for (const policy::SealedParameter& parameter : statement->plan().sealing.value().parameters) {
    if (parameter.sent >= types.size()) continue;
    types[parameter.sent] = given[parameter.source] != 0 ? given[parameter.source] : inferred_type(parameter);
  }
  return write_types(types);
}

}  // namespace trias::proxy
