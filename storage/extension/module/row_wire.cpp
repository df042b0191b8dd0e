// A row's binary form names each field's type, and drivers check those against the catalog as they see it.
#include <algorithm>
#include <boost/endian/conversion.hpp>

#include "storage/extension/module/casts.hpp"
#include "storage/extension/module/shared_state.hpp"

extern "C" {
#include <utils/typcache.h>
}

namespace trias::extension {
namespace {

// Calls `relabel` with each field's type, and stores what it returns. PostgreSQL reports a malformed row.
template <typename Relabel>
void relabel_fields(char* row, std::size_t size, const Relabel& relabel) {
  for (std::size_t at = 4; at + 8 <= size;) {
    auto* field = reinterpret_cast<unsigned char*>(row + at);
    boost::endian::store_big_u32(field, relabel(boost::endian::load_big_u32(field)));
    at += 8 + static_cast<std::size_t>(std::max(boost::endian::load_big_s32(field + 4), 0));
  }
}

}  // namespace

SQL_FUNCTION(trias_row_send) {
  bytea* row = DatumGetByteaP(record_send(fcinfo));
  if (!session_is_admitted()) return PointerGetDatum(row);
  relabel_fields(VARDATA(row), VARSIZE(row) - VARHDRSZ, [](Oid type) {
    const DeclaredType* sealed = sealed_behind(type);
    return sealed != nullptr ? sealed->oid : type;
  });
  return PointerGetDatum(row);
}

SQL_FUNCTION(trias_row_receive) {
  auto* input = reinterpret_cast<StringInfo>(PG_GETARG_POINTER(0));
  TupleDesc columns = lookup_rowtype_tupdesc_copy(PG_GETARG_OID(1), -1);
  int number = 0;
  relabel_fields(input->data + input->cursor, input->len - input->cursor, [&](Oid given) {
    while (number < columns->natts && columns->attrs[number].attisdropped) ++number;
    if (number == columns->natts) return given;
    const Oid stored = columns->attrs[number++].atttypid;
    const DeclaredType* sealed = sealed_behind(stored);
    return sealed != nullptr && sealed->oid == given ? stored : given;
  });
  FreeTupleDesc(columns);
  return record_recv(fcinfo);
}

}  // namespace trias::extension
