#include "storage/extension/module/values.hpp"

#include "storage/extension/module/keyring.hpp"
#include "storage/extension/module/shared_state.hpp"
#include "storage/extension/module/statistics.hpp"

extern "C" {
#include <catalog/pg_type.h>
#include <mb/pg_wchar.h>
#include <nodes/makefuncs.h>
#include <utils/array.h>
#include <utils/fmgroids.h>
}

namespace trias::extension {
namespace {

constexpr std::size_t smallest_sealed_size = 20;

std::optional<std::uint32_t> key_of(std::string_view stored) {
  return stored.size() < smallest_sealed_size ? std::nullopt : crypto::sealed_key_id(stored);
}

std::size_t plaintext_into(std::string_view stored, char* out) {
  if (!is_unplaced(stored)) return open_bytes(stored, {out, stored.size()});
  // Otherwise a session could compare sealed values with guesses of its own.
  require_admission();
  return stored.copy(out, stored.size() - 1, 1);
}

[[noreturn]] void refuse_plaintext() {
  ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
          errmsg("this session may not open or seal the values of encrypted columns"),
          errhint("Connect through Trias."));
  pg_unreachable();
}

// What a session that is not admitted may put in a slot: bytes that are sealed already. If the engine has no
// keys, as during a restore, the domain's check decides whether they are under the right one.
Datum keep_sealed(Datum value, std::int32_t slot_id) {
  const std::optional<std::uint32_t> key = key_of(bytes_of(value));
  const std::optional<Slot> slot = find_slot(slot_id);
  if (!key || (slot && slot->key != *key)) refuse_plaintext();
  return value;
}

// A dump holds unplaced values too, as constants in views and defaults.
Datum accept_stored(const DeclaredType& type, Datum value, std::int32_t slot) {
  const std::string_view stored = bytes_of(value);
  if (slot >= 0 || !is_unplaced(stored)) return keep_sealed(value, slot);
  if (type.plaintext == Plaintext::content && type.oid != BYTEAOID) {
    pg_verifymbstr(stored.data() + 1, static_cast<int>(stored.size()) - 1, false);
  }
  return value;
}

// `read` is the declared type's input or receive function.
Datum read_and_seal(FunctionCallInfo fcinfo, const DeclaredType& type, PGFunction read) {
  const std::int32_t slot = PG_GETARG_INT32(2);
  const std::int32_t typmod = slot < 0 ? -1 : require_slot(slot).typmod;
  const Datum value =
      DirectFunctionCall3(read, PG_GETARG_DATUM(0), ObjectIdGetDatum(type.oid), Int32GetDatum(typmod));
  return seal_value(type, value, slot);
}

Datum open_argument(FunctionCallInfo fcinfo) {
  require_admission();
  return open_value(*signature_of(fcinfo).arguments[0].sealed, bytes_of(PG_GETARG_DATUM(0)));
}

}  // namespace

void require_admission() {
  if (!session_is_admitted()) refuse_plaintext();
  if (gathering_statistics()) {
    ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("statistics and indexes on expressions can't hold the values of encrypted columns"),
            errhint("Drop the statistics object or index that computes on the column."));
  }
}

Datum open_value(const DeclaredType& type, std::string_view stored) {
  if (type.plaintext == Plaintext::content) {
    varlena* value = new_varlena(stored.size());
    SET_VARSIZE(value, VARHDRSZ + plaintext_into(stored, VARDATA(value)));
    return PointerGetDatum(value);
  }
  std::array<char, 256> small;
  char* buffer = stored.size() < small.size() ? small.data() : static_cast<char*>(palloc(stored.size() + 1));
  const std::size_t size = plaintext_into(stored, buffer);
  buffer[size] = '\0';
  const Datum value = type.value_of({buffer, size});
  if (buffer != small.data()) pfree(buffer);
  return value;
}

Datum seal_value(const DeclaredType& type, Datum value, std::int32_t slot_id) {
  if (slot_id < 0) {
    const std::string_view plaintext = type.plaintext_of(value);
    varlena* unplaced = new_varlena(1 + plaintext.size());
    *VARDATA(unplaced) = '\0';
    plaintext.copy(VARDATA(unplaced) + 1, plaintext.size());
    return PointerGetDatum(unplaced);
  }
  const Slot slot = require_slot(slot_id);
  if (slot.typmod >= 0 && type.apply_typmod != nullptr) {
    value = DirectFunctionCall3(type.apply_typmod, value, Int32GetDatum(slot.typmod), BoolGetDatum(false));
  }
  return seal_bytes(type.plaintext_of(value), slot.key);
}

SQL_FUNCTION(trias_input) {
  const DeclaredType& type = *signature_of(fcinfo).result.sealed;
  if (session_is_admitted()) return read_and_seal(fcinfo, type, type.input);
  const std::string_view text = PG_GETARG_CSTRING(0);
  if (!text.starts_with("\\x")) refuse_plaintext();
  return accept_stored(type, DirectFunctionCall1(byteain, PG_GETARG_DATUM(0)), PG_GETARG_INT32(2));
}

SQL_FUNCTION(trias_receive) {
  const DeclaredType& type = *signature_of(fcinfo).result.sealed;
  if (session_is_admitted()) return read_and_seal(fcinfo, type, type.receive);
  return accept_stored(type, DirectFunctionCall1(bytearecv, PG_GETARG_DATUM(0)), PG_GETARG_INT32(2));
}

SQL_FUNCTION(trias_output) {
  if (session_is_admitted()) {
    return DirectFunctionCall1(signature_of(fcinfo).arguments[0].sealed->output, open_argument(fcinfo));
  }
  // Not byteaout, whose form depends on a setting.
  const std::string_view stored = bytes_of(PG_GETARG_DATUM(0));
  auto* text = static_cast<char*>(palloc(2 * stored.size() + 3));
  strcpy(text, "\\x");
  text[2 + hex_encode(stored.data(), stored.size(), text + 2)] = '\0';
  PG_RETURN_CSTRING(text);
}

SQL_FUNCTION(trias_send) {
  if (!session_is_admitted()) return varlena_of(bytes_of(PG_GETARG_DATUM(0)));
  return DirectFunctionCall1(signature_of(fcinfo).arguments[0].sealed->send, open_argument(fcinfo));
}

SQL_FUNCTION(trias_slot_input) {
  int count = 0;
  const int32* numbers = ArrayGetIntegerTypmods(PG_GETARG_ARRAYTYPE_P(0), &count);
  if (count != 1 || numbers[0] < 0) fail(ERRCODE_INVALID_PARAMETER_VALUE, "a sealed type takes one slot id");
  PG_RETURN_INT32(numbers[0]);
}

SQL_FUNCTION(trias_is_sealed) {
  PG_RETURN_BOOL(key_of(bytes_of(PG_GETARG_DATUM(0))) == static_cast<std::uint32_t>(PG_GETARG_INT32(1)));
}

SQL_FUNCTION(trias_open) { return open_argument(fcinfo); }

// The cast to a type that takes a typmod.
SQL_FUNCTION(trias_open_as) {
  const Datum value = open_argument(fcinfo);
  if (PG_GETARG_INT32(1) < 0) return value;
  return DirectFunctionCall3(signature_of(fcinfo).arguments[0].sealed->apply_typmod, value,
                             PG_GETARG_DATUM(1), PG_GETARG_DATUM(2));
}

SQL_FUNCTION(trias_seal) {
  require_admission();
  return seal_value(*signature_of(fcinfo).result.sealed, PG_GETARG_DATUM(0), PG_GETARG_INT32(1));
}

// Gives a value its slot. The bytes don't say which typmod a value was made to fit, so it is always opened.
SQL_FUNCTION(trias_place) {
  if (!session_is_admitted()) return keep_sealed(PG_GETARG_DATUM(0), PG_GETARG_INT32(1));
  return seal_value(*signature_of(fcinfo).result.sealed, open_argument(fcinfo), PG_GETARG_INT32(1));
}

// to_json and its kin look for a cast to json, and otherwise make a string of any type that isn't built in.
SQL_FUNCTION(trias_to_json) {
  const Datum value = open_argument(fcinfo);
  Const* typed = makeNullConst(signature_of(fcinfo).arguments[0].plain, -1, InvalidOid);
  FmgrInfo convert;
  fmgr_info(F_TO_JSON, &convert);
  convert.fn_expr = reinterpret_cast<Node*>(
      makeFuncExpr(F_TO_JSON, JSONOID, lappend(NIL, typed), InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
  return FunctionCall1(&convert, value);
}

}  // namespace trias::extension
