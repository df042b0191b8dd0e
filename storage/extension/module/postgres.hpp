// PostgreSQL's basic headers. They redefine names of the C library, so include this after any other
// library's.
//
// PostgreSQL raises errors by longjmp, which runs no destructors, and it can't catch exceptions. So a
// function that calls PostgreSQL holds no object with a destructor, and code that can throw runs in `guarded`
// and doesn't call PostgreSQL.
#pragma once

#include <array>
#include <exception>
#include <string_view>

#include "crypto/sealing.hpp"

#define PGDLLEXPORT __attribute__((visibility("default")))
extern "C" {
#include <postgres.h>
// postgres.h must come first.
#include <fmgr.h>
#include <miscadmin.h>
#include <utils/builtins.h>
}

// Starts the definition of a function that SQL can call.
#define SQL_FUNCTION(name)   \
  extern "C" {               \
  PG_FUNCTION_INFO_V1(name); \
  }                          \
  extern "C" PGDLLEXPORT Datum name([[maybe_unused]] PG_FUNCTION_ARGS)

namespace trias::extension {

[[noreturn]] inline void fail(int sqlstate, const char* message) {
  ereport(ERROR, errcode(sqlstate), errmsg("%s", message));
  pg_unreachable();
}

// Returns what `work` does, and turns an exception into a PostgreSQL error.
template <typename Work>
auto guarded(const Work& work) {
  int sqlstate = ERRCODE_INTERNAL_ERROR;
  std::array<char, 200> message;
  try {
    return work();
  } catch (const std::exception& error) {
    if (dynamic_cast<const crypto::OpenError*>(&error) != nullptr) sqlstate = ERRCODE_DATA_CORRUPTED;
    strlcpy(message.data(), error.what(), message.size());
  }
  fail(sqlstate, message.data());
}

// The content of a varlena value, which is fetched if it is stored out of line.
inline std::string_view bytes_of(Datum value) {
  const varlena* whole = PG_DETOAST_DATUM_PACKED(value);
  return {VARDATA_ANY(whole), VARSIZE_ANY_EXHDR(whole)};
}

inline varlena* new_varlena(std::size_t size) {
  auto* made = static_cast<varlena*>(palloc(VARHDRSZ + size));
  SET_VARSIZE(made, VARHDRSZ + size);
  return made;
}

inline Datum varlena_of(std::string_view bytes) {
  return PointerGetDatum(cstring_to_text_with_len(bytes.data(), static_cast<int>(bytes.size())));
}

}  // namespace trias::extension
