#include "proxy/session/sealed_values.hpp"

#include <fmt/core.h>

#include <boost/endian/conversion.hpp>

#include "policy/sealed/inputs.hpp"
#include "policy/sql/quote.hpp"
#include "policy/values/masking.hpp"
#include "proxy/session/descriptions.hpp"

namespace trias::proxy {
namespace {

using policy::Format;

struct Parameter {
  std::optional<std::string_view> value;
  Format format = Format::text;
};

std::optional<std::string_view> take_value(wire::Cursor& cursor) {
  const std::int32_t size = cursor.int32();
  return size < 0 ? std::nullopt : std::optional(cursor.bytes(size));
}

std::vector<Parameter> take_parameters(wire::Cursor& bind) {
  std::vector<std::uint16_t> formats(bind.int16());
  for (std::uint16_t& format : formats) format = bind.int16();
  std::vector<Parameter> parameters(bind.int16());
  if (formats.size() > 1 && formats.size() != parameters.size())
    throw policy::Refusal("08P01", fmt::format("bind message has {} parameter formats but {} parameters",
                                               formats.size(), parameters.size()));
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    const std::uint16_t format = formats.empty() ? 0 : formats[formats.size() > 1 ? index : 0];
    if (format > 1) throw policy::Refusal("22023", fmt::format("unsupported format code: {}", format));
    parameters[index] = {take_value(bind), static_cast<Format>(format)};
  }
  return parameters;
}

void set_length(std::string& out, std::size_t at, std::size_t length) {
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(&out[at]),
                               static_cast<std::uint32_t>(length));
}

}  // namespace

// An empty result is no sealed value, and so equals none.
void SealedValues::seal(const policy::SealedInput& input, std::string_view value, Format format,
                        std::uint32_t source, std::string& out) {
  std::string cast;
  for (const policy::ValueType type : input.casts) {
    const std::string converted = plaintext_of_cast(value, format, source, type, style);
    cast.clear();
    append_value(cast, converted, type, Format::binary, style);
    value = cast;
    format = Format::binary;
    source = type.oid;
  }
  const std::optional<std::string> plaintext =
      input.is_compared ? plaintext_to_compare(value, format, source, input.column.type, style)
                        : plaintext_to_store(value, format, source, input.column.type, style);
  if (plaintext) keyring_.seal(input.column.key, *plaintext, out);
}

void SealedValues::open(const policy::SealedColumn& column, std::string_view value, Format format,
                        std::string& out) {
  sealed_.clear();
  plaintext_.clear();
  if (format == Format::text) policy::append_from_bytea_text(sealed_, value);
  keyring_.open(column.key, format == Format::text ? sealed_ : value, plaintext_);
  if (column.mask) plaintext_ = masked_plaintext(*column.mask, plaintext_, column.type, pseudonym_key_);
  append_value(out, plaintext_, column.type, format, style);
}

policy::Edits SealedValues::seal_literals(const policy::Plan& plan, const policy::Tokens& tokens) {
  policy::Edits edits = plan.edits;
  for (const policy::SealedLiteral& literal : plan.sealing.value().literals) {
    const auto [value, type] = read_literal(tokens, literal.source);
    sealed_.clear();
    seal(literal, value, Format::text, type, sealed_);
    std::string text = literal.is_typed ? "$$" : "pg_catalog.bytea $$";
    policy::append_bytea_text(text, sealed_);
    edits.replace(literal.place.first, literal.place.end, text + "$$");
  }
  return edits;
}

void SealedValues::seal_parameters(const Statement& statement, std::string_view bind_body, std::string& out) {
  const policy::Sealing& sealing = statement.plan().sealing.value();
  wire::Cursor bind(bind_body);
  const std::string_view portal = bind.string();
  const std::string_view name = bind.string();
  const std::vector<Parameter> given = take_parameters(bind);
  const std::vector<std::uint32_t> types = client_parameter_types(statement);
  if (given.size() != types.size()) {
    throw policy::Refusal(
        "08P01",
        fmt::format(R"(bind message supplies {} parameters, but prepared statement "{}" requires {})",
                    given.size(), name, types.size()));
  }
  std::vector<Parameter> sent = given;
  std::vector<std::string> values(sealing.parameters.size());
  auto value = values.begin();
  for (const policy::SealedParameter& parameter : sealing.parameters) {
    const Parameter& source = given.at(parameter.source);
    if (source.value) seal(parameter, *source.value, source.format, types[parameter.source], *value);
    sent.resize(std::max(sent.size(), parameter.sent + 1));
    sent[parameter.sent] = {source.value ? std::optional<std::string_view>(*value) : std::nullopt,
                            Format::binary};
    ++value;
  }
  wire::Writer message(out, 'B');
  message.string(portal).string(name).int16(sent.size());
  for (const Parameter& parameter : sent) message.int16(static_cast<std::uint16_t>(parameter.format));
  message.int16(sent.size());
  for (const Parameter& parameter : sent) {
    message.int32(parameter.value ? static_cast<std::int32_t>(parameter.value->size()) : -1)
        .bytes(parameter.value.value_or(""));
  }
  message.bytes(bind.rest());
}

void SealedValues::append_default(const policy::SealedDefault& constant, std::string& out) {
  std::string text;
  open(constant.column, constant.sealed, Format::text, text);
  out += fmt::format("{}::{}", policy::quote_literal(text), constant.type);
}

void SealedValues::open_row(const policy::Sealing& sealing, const std::vector<OpenedField>& fields,
                            std::string_view row_body, std::string& out) {
  wire::Cursor row(row_body);
  if (row.int16() != fields.size())
    throw wire::ProtocolError("the engine sent a row that it didn't describe");
  const std::size_t start = out.size();
  try {
    wire::Writer message(out, 'D');
    message.int16(fields.size());
    for (const OpenedField& field : fields) {
      const std::optional<std::string_view> value = take_value(row);
      message.int32(-1);
      if (!value) continue;
      const std::size_t begin = out.size();
      if (field.column != nullptr) {
        open(*field.column, *value, field.format, out);
      } else if (const auto found = sealing.defaults.find(*value); found != sealing.defaults.end()) {
        append_default(found->second, out);
      } else {
        out += *value;
      }
      set_length(out, begin - sizeof(std::int32_t), out.size() - begin);
    }
  } catch (const policy::Refusal&) {
    out.resize(start);
    throw;
  }
}

policy::CopyStream SealedValues::copy_stream(const policy::Sealing& sealing, bool inward) {
  const policy::CopyOptions& options = sealing.copy.value();
  const Format format = options.format == policy::CopyFormat::binary ? Format::binary : Format::text;
  std::vector<bool> converted;
  std::vector<policy::SealedInput> columns;
  for (const auto& column : sealing.copied) {
    converted.push_back(column.has_value());
    columns.push_back({column.value_or(policy::SealedColumn())});
  }
  return {options, converted,
          [this, columns, format, inward](std::size_t index, std::string_view value, std::string& out) {
            if (!inward) return open(columns[index].column, value, format, out);
            if (format == Format::binary) return seal(columns[index], value, format, 0, out);
            sealed_.clear();
            seal(columns[index], value, format, 0, sealed_);
            policy::append_bytea_text(out, sealed_);
          }};
}

}  // namespace trias::proxy
