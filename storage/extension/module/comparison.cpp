// Comparing and hashing, by opening values and calling the declared type's own functions.
#include "storage/extension/module/values.hpp"

extern "C" {
#include <access/nbtree.h>
#include <catalog/pg_type.h>
#include <utils/lsyscache.h>
#include <utils/memutils.h>
#include <utils/sortsupport.h>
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

// The declared type's own way to sort. A sort keeps abbreviated keys only in memory, so they can be
// plaintext, and most comparisons then open nothing.
struct Sort {
  const DeclaredType* type;
  SortSupportData plain;

  static Sort& of(SortSupport sealed) { return *static_cast<Sort*>(sealed->ssup_extra); }
  Datum open(Datum value) const { return open_value(*type, bytes_of(value)); }
  bool abbreviates() const { return plain.abbrev_converter != nullptr; }
};

int compare_whole(Datum left, Datum right, SortSupport support) {
  Sort& sort = Sort::of(support);
  const auto compare_plain = sort.abbreviates() ? sort.plain.abbrev_full_comparator : sort.plain.comparator;
  return DatumGetInt32(in_scratch_memory(
      [&] { return Int32GetDatum(compare_plain(sort.open(left), sort.open(right), &sort.plain)); }));
}

// Equal values must have equal abbreviations, which rules out floats: 0 equals -0.
bool is_own_abbreviation(Oid type) { return get_typbyval(type) && type != FLOAT4OID && type != FLOAT8OID; }

Datum abbreviate(Datum value, SortSupport support) {
  Sort& sort = Sort::of(support);
  return in_scratch_memory([&] {
    return sort.abbreviates() ? sort.plain.abbrev_converter(sort.open(value), &sort.plain) : sort.open(value);
  });
}

int compare_abbreviated(Datum left, Datum right, SortSupport support) {
  Sort& sort = Sort::of(support);
  return sort.plain.comparator(left, right, &sort.plain);
}

// Even a poor abbreviation costs less than opening two values for each comparison.
bool never_give_up(int /*rows*/, SortSupport /*support*/) { return false; }

}  // namespace

// Its argument is of no type, so the function's name gives one.
SQL_FUNCTION(trias_sort) {
  auto* support = reinterpret_cast<SortSupport>(PG_GETARG_POINTER(0));
  auto* sort = static_cast<Sort*>(MemoryContextAllocZero(support->ssup_cxt, sizeof(Sort)));
  sort->type = declared_type_in(get_func_name(fcinfo->flinfo->fn_oid), "sort_");
  sort->plain.ssup_cxt = support->ssup_cxt;
  sort->plain.ssup_collation = support->ssup_collation;
  sort->plain.abbreviate = support->abbreviate;
  PrepareSortSupportFromOrderingOp(lookup_type_cache(sort->type->oid, TYPECACHE_LT_OPR)->lt_opr,
                                   &sort->plain);
  support->ssup_extra = sort;
  support->comparator = compare_whole;
  if (support->abbreviate && (sort->abbreviates() || is_own_abbreviation(sort->type->oid))) {
    support->comparator = compare_abbreviated;
    support->abbrev_converter = abbreviate;
    support->abbrev_abort = never_give_up;
    support->abbrev_full_comparator = compare_whole;
  }
  PG_RETURN_VOID();
}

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
