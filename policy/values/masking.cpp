#include "policy/values/masking.hpp"

#include <algorithm>
#include <stdexcept>

#include "crypto/primitives.hpp"
#include "policy/model/policy.hpp"
#include "policy/values/families.hpp"
#include "policy/values/wire.hpp"

namespace trias::policy {
namespace {

using namespace values;
using Kind = Mask::Kind;

constexpr std::string_view stars = "****";
constexpr std::size_t pseudonym_bytes = 16;

std::string keep(const Mask& mask, std::string_view text) {
  const std::size_t length = count_characters(text);
  const auto kept = static_cast<std::size_t>(mask.keep);
  if (length <= kept) return std::string(stars);
  if (mask.kind == Kind::keep_first) return std::string(first_characters(text, kept)).append(stars);
  return std::string(stars).append(text.substr(first_characters(text, length - kept).size()));
}

std::string email(std::string_view text) {
  const std::size_t at = text.rfind('@');
  if (at == std::string_view::npos || at == 0 || at + 1 == text.size() ||
      text.find_first_of(" \t\n\v\f\r", at) != std::string_view::npos) {
    return std::string(stars);
  }
  return std::string(first_characters(text, 1)).append("***").append(text.substr(at));
}

// The mask's explicit cast cuts a string short where an assignment would fail.
std::string cast_string(std::string_view text, ValueType type) {
  if (type.oid != type_oid::text && type.typmod >= typmod_bias) {
    text = first_characters(text, type.typmod - typmod_bias);
  }
  return strings.assign({std::string(text), type_oid::text}, type, {});
}

std::string masked_string(const Mask& mask, std::string_view text, std::string_view key) {
  if (mask.kind == Kind::hash)
    return crypto::to_hex(crypto::hmac_sha256(key, text).substr(0, pseudonym_bytes));
  return mask.kind == Kind::email ? email(text) : keep(mask, text);
}

std::string pseudonym(std::string_view plaintext, ValueType type, std::string_view key) {
  if (type.oid == type_oid::bytea) return crypto::hmac_sha256(key, plaintext);
  std::string text;
  append_value(text, plaintext, type, Format::text, {});
  const std::string digest = crypto::hmac_sha256(key, text);
  if (type.oid == type_oid::uuid) return digest.substr(0, pseudonym_bytes);
  // As many leading bits as a positive value has.
  return binary(load<std::uint64_t>(digest) >> (64 - (bits_of(type.oid) - 1)));
}

}  // namespace

std::string masked_plaintext(const Mask& mask, std::string_view plaintext, ValueType type,
                             std::string_view pseudonym_key) {
  const Family* family = family_of(type.oid);
  const Kind kind = mask.kind;
  if (family == &strings &&
      (kind == Kind::keep_first || kind == Kind::keep_last || kind == Kind::email || kind == Kind::hash)) {
    const std::string_view text = type.oid == type_oid::bpchar ? without_padding(plaintext) : plaintext;
    return cast_string(masked_string(mask, text, pseudonym_key), type);
  }
  if (kind == Kind::year && family == &datetimes) return start_of_year(plaintext, type.oid);
  if (kind == Kind::hash && (is_integer(type.oid) || family == &uuids || family == &byte_strings)) {
    return pseudonym(plaintext, type, pseudonym_key);
  }
  throw std::invalid_argument("the mask doesn't depend on a value of this type");
}

}  // namespace trias::policy
