// Comparing and hashing, by opening values and calling the declared type's own functions.
#include "storage/extension/module/values.hpp"

extern "C" {
#include <access/nbtree.h>
#include <utils/lsyscache.h>
#include <utils/memutils.h>
#include <utils/typcache.h>
}

namespace trias::extension {
namespace {

// Sorts and indexes call these functions many times without freeing memory in between.
template <typename Work>
Datum in_scratch_memory(const Work& work) {
  static MemoryContext scratch = nullptr;
  if (scratch == nullptr) scratch = AllocSetContextCreate(TopMemoryContext, "trias", ALLOCSET_DEFAULT_SIZES);
  MemoryContext callers = MemoryContextSwitchTo(scratch);
  const Datum result = work();
  MemoryContextSwitchTo(callers);
  MemoryContextReset(scratch);
  return result;
}

Datum plain_argument(FunctionCallInfo fcinfo, const Signature& signature, int index) {
  const DeclaredType* sealed = signature.arguments[index].sealed;
  return sealed == nullptr ? PG_GETARG_DATUM(index) : open_value(*sealed, bytes_of(PG_GETARG_DATUM(index)));
}

int compare(FunctionCallInfo fcinfo) {
  Signature& signature = signature_of(fcinfo);
  const auto& [left, right] = signature.arguments;
  if (signature.delegate.fn_oid == InvalidOid) {
    const Oid family = lookup_type_cache(left.plain, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
    fmgr_info_cxt(get_opfamily_proc(family, left.plain, right.plain, BTORDER_PROC), &signature.delegate,
                  TopMemoryContext);
  }
  if (left.sealed != nullptr && right.sealed == nullptr) require_admission();
  return DatumGetInt32(in_scratch_memory([&] {
    return FunctionCall2Coll(&signature.delegate, PG_GET_COLLATION(), plain_argument(fcinfo, signature, 0),
                             plain_argument(fcinfo, signature, 1));
  }));
}

}  // namespace

SQL_FUNCTION(trias_compare) { PG_RETURN_INT32(compare(fcinfo)); }
SQL_FUNCTION(trias_less) { PG_RETURN_BOOL(compare(fcinfo) < 0); }
SQL_FUNCTION(trias_at_most) { PG_RETURN_BOOL(compare(fcinfo) <= 0); }
SQL_FUNCTION(trias_equal) { PG_RETURN_BOOL(compare(fcinfo) == 0); }
SQL_FUNCTION(trias_at_least) { PG_RETURN_BOOL(compare(fcinfo) >= 0); }
SQL_FUNCTION(trias_greater) { PG_RETURN_BOOL(compare(fcinfo) > 0); }

// With a second argument, this is the seeded hash that partitioning uses.
SQL_FUNCTION(trias_hash) {
  Signature& signature = signature_of(fcinfo);
  const bool seeded = PG_NARGS() == 2;
  if (signature.delegate.fn_oid == InvalidOid) {
    const TypeCacheEntry* type =
        lookup_type_cache(signature.arguments[0].plain, TYPECACHE_HASH_PROC | TYPECACHE_HASH_EXTENDED_PROC);
    fmgr_info_cxt(seeded ? type->hash_extended_proc : type->hash_proc, &signature.delegate, TopMemoryContext);
  }
  return in_scratch_memory([&] {
    const Datum value = plain_argument(fcinfo, signature, 0);
    return seeded ? FunctionCall2Coll(&signature.delegate, PG_GET_COLLATION(), value, PG_GETARG_DATUM(1))
                  : FunctionCall1Coll(&signature.delegate, PG_GET_COLLATION(), value);
  });
}

// Only an index asks an operator class for its options. A hash index would store unkeyed hashes of the
// plaintext, from which anyone could work out short values.
SQL_FUNCTION(trias_refuse_hash_index) {
  ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
          errmsg("a hash index would reveal the values of an encrypted column"),
          errhint("Use a btree index."));
  pg_unreachable();
}

}  // namespace trias::extension
