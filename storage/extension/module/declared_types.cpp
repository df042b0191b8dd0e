#include "storage/extension/module/declared_types.hpp"

extern "C" {
#include <access/htup_details.h>
#include <access/transam.h>
#include <catalog/pg_type.h>
#include <lib/stringinfo.h>
#include <port/pg_bswap.h>
#include <utils/hsearch.h>
#include <utils/lsyscache.h>
#include <utils/syscache.h>
}

namespace trias::extension {
namespace {

using enum Plaintext;

constexpr std::array<DeclaredType, 17> declared_types{{
    {"bool", BOOLOID, send_form, 1, boolin, boolout, boolrecv, boolsend},
    {"bytea", BYTEAOID, content, 0, byteain, byteaout, bytearecv, byteasend},
    {"int2", INT2OID, integer, 2, int2in, int2out, int2recv, int2send},
    {"int4", INT4OID, integer, 4, int4in, int4out, int4recv, int4send},
    {"int8", INT8OID, integer, 8, int8in, int8out, int8recv, int8send},
    {"text", TEXTOID, content, 0, textin, textout, textrecv, textsend},
    {"varchar", VARCHAROID, content, 0, varcharin, varcharout, varcharrecv, varcharsend, varchar},
    // With its trailing spaces: an output function is given no typmod from which to restore them.
    {"bpchar", BPCHAROID, content, 0, bpcharin, bpcharout, bpcharrecv, bpcharsend, bpchar},
    {"numeric", NUMERICOID, send_form, 0, numeric_in, numeric_out, numeric_recv, numeric_send, numeric},
    {"float4", FLOAT4OID, send_form, 4, float4in, float4out, float4recv, float4send},
    {"float8", FLOAT8OID, send_form, 8, float8in, float8out, float8recv, float8send},
    {"date", DATEOID, send_form, 4, date_in, date_out, date_recv, date_send},
    {"timestamp", TIMESTAMPOID, send_form, 8, timestamp_in, timestamp_out, timestamp_recv, timestamp_send,
     timestamp_scale},
    {"timestamptz", TIMESTAMPTZOID, send_form, 8, timestamptz_in, timestamptz_out, timestamptz_recv,
     timestamptz_send, timestamptz_scale},
    {"uuid", UUIDOID, send_form, 16, uuid_in, uuid_out, uuid_recv, uuid_send},
    {"json", JSONOID, content, 0, json_in, json_out, json_recv, json_send},
    {"jsonb", JSONBOID, text_form, 0, jsonb_in, jsonb_out, jsonb_recv, jsonb_send},
}};

[[noreturn]] void report_other_type() {
  fail(ERRCODE_DATA_CORRUPTED, "a sealed value is not of its column's type");
}

// A Datum holds an integer of any width with its sign extended.
Datum integer_of(std::string_view bytes, std::size_t width) {
  uint64 stored = 0;
  if (bytes.size() != sizeof stored) report_other_type();
  memcpy(&stored, bytes.data(), sizeof stored);
  const auto value = static_cast<int64>(pg_ntoh64(stored));
  const int64 excess = value >> (8 * width - 1);
  if (excess != 0 && excess != -1) report_other_type();
  return Int64GetDatum(value);
}

std::string_view integer_bytes(Datum value, std::size_t width) {
  const int64 wide = width == 2   ? DatumGetInt16(value)
                     : width == 4 ? DatumGetInt32(value)
                                  : DatumGetInt64(value);
  return bytes_of(DirectFunctionCall1(int8send, Int64GetDatum(wide)));
}

Signature::Type describe(Oid type) {
  const DeclaredType* sealed = declared_type_of(type);
  return {sealed, sealed != nullptr ? sealed->oid : type};
}

}  // namespace

std::string_view DeclaredType::plaintext_of(Datum value) const {
  if (plaintext == content) return bytes_of(value);
  if (plaintext == integer) return integer_bytes(value, send_size);
  if (plaintext == send_form) return bytes_of(DirectFunctionCall1(send, value));
  return DatumGetCString(DirectFunctionCall1(output, value));
}

Datum DeclaredType::value_of(std::string_view bytes) const {
  if (plaintext == content) return varlena_of(bytes);
  if (plaintext == integer) return integer_of(bytes, send_size);
  if (plaintext == text_form) return DirectFunctionCall1(input, CStringGetDatum(bytes.data()));
  if (send_size != 0 && bytes.size() != send_size) report_other_type();
  const int size = static_cast<int>(bytes.size());
  StringInfoData message{const_cast<char*>(bytes.data()), size, size + 1, 0};
  return DirectFunctionCall3(receive, PointerGetDatum(&message), ObjectIdGetDatum(oid), Int32GetDatum(-1));
}

const DeclaredType* declared_type_in(std::string_view name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return nullptr;
  for (const DeclaredType& declared : declared_types) {
    if (declared.name == name.substr(prefix.size())) return &declared;
  }
  return nullptr;
}

const DeclaredType* declared_type_of(Oid sealed_type) {
  if (sealed_type < FirstNormalObjectId) return nullptr;
  HeapTuple row = SearchSysCache1(TYPEOID, ObjectIdGetDatum(sealed_type));
  if (row == nullptr) return nullptr;
  const auto* type = reinterpret_cast<Form_pg_type>(GETSTRUCT(row));
  // Only a superuser can make a base type.
  const DeclaredType* found =
      type->typtype == TYPTYPE_BASE ? declared_type_in(NameStr(type->typname), "sealed_") : nullptr;
  ReleaseSysCache(row);
  return found;
}

// Kept for the life of the process, since an index scan makes a new call site at each descent.
Signature& look_up_signature(Oid function) {
  static HTAB* known = nullptr;
  if (known == nullptr) {
    HASHCTL sizes{.keysize = sizeof(Oid), .entrysize = sizeof(Signature)};
    known = hash_create("trias signatures", 64, &sizes, HASH_ELEM | HASH_BLOBS);
  }
  if (void* found = hash_search(known, &function, HASH_FIND, nullptr)) return *static_cast<Signature*>(found);

  Oid* arguments = nullptr;
  int count = 0;
  Signature made{.function = function, .result = describe(get_func_signature(function, &arguments, &count))};
  for (int index = 0; index < Min(count, 2); ++index) made.arguments[index] = describe(arguments[index]);
  return *static_cast<Signature*>(hash_search(known, &function, HASH_ENTER, nullptr)) = made;
}

}  // namespace trias::extension
