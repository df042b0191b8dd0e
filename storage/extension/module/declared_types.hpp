// The types that a sealed value can hold, and their plaintext.
#pragma once

#include "storage/extension/module/postgres.hpp"

namespace trias::extension {

enum class Plaintext : std::uint8_t {
  content,    // the bytes of the varlena
  integer,    // eight bytes, whatever the type's width
  send_form,  // what the type's send function gives
  text_form,  // what its output function gives
};

struct DeclaredType {
  std::string_view name;
  Oid oid;
  Plaintext plaintext;
  std::size_t send_size;  // 0 if it varies
  PGFunction input, output, receive, send;
  PGFunction apply_typmod;  // null if the type takes none

  std::string_view plaintext_of(Datum value) const;
  // `bytes` must be followed by a zero byte.
  Datum value_of(std::string_view bytes) const;
};

// Null unless `name` is `prefix` and then a declared type's name.
const DeclaredType* declared_type_in(std::string_view name, std::string_view prefix);
// What a type named sealed_NAME holds; null for any other type.
const DeclaredType* declared_type_of(Oid sealed_type);

// A function of ours, as the catalog declares it. One C function serves all the sealed types in this way.
struct Signature {
  struct Type {
    const DeclaredType* sealed;  // null if it is a plain type
    Oid plain;                   // the type itself, or the one that it holds
  };

  Oid function;
  Type result;
  std::array<Type, 2> arguments;
  FmgrInfo delegate;  // the declared type's function that does the work, once its caller has looked it up
};

Signature& look_up_signature(Oid function);

inline Signature& signature_of(FunctionCallInfo call) {
  void*& cached = call->flinfo->fn_extra;
  if (cached == nullptr) cached = &look_up_signature(call->flinfo->fn_oid);
  return *static_cast<Signature*>(cached);
}

}  // namespace trias::extension
