#include "crypto/primitives.hpp"

#include <doctest/doctest.h>

#include <ostream>

namespace trias::crypto {

TEST_CASE("primitives match their published vectors") {
  // FIPS 180-2 appendix B.1, RFC 4231 case 2, and RFC 7914 section 11.
  CHECK(to_hex(sha256("abc")) == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  CHECK(to_hex(hmac_sha256("Jefe", "what do ya want for nothing?")) ==
        "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
  CHECK(to_hex(pbkdf2_sha256("passwd", "salt", 1)) ==
        "55ac046e56e3089fec1691c22544b605f94185216dde0465e68b9d57c20dacbc");
}

TEST_CASE("an empty view is an empty message") {
  CHECK(sha256({}) == sha256(""));
  CHECK(hmac_sha256("key", {}) == hmac_sha256("key", ""));
  CHECK(pbkdf2_sha256({}, "salt", 2) == pbkdf2_sha256("", "salt", 2));
}

TEST_CASE("base64 round-trips, and takes only its canonical form") {
  CHECK(to_base64("fooba") == "Zm9vYmE=");
  for (std::size_t size = 0; size < 8; ++size) {
    const std::string bytes = random_bytes(size);
    CHECK(from_base64(to_base64(bytes)) == bytes);
  }
  for (const char* bad : {"Zm9vYmE", "Zm9v YmE=", "Zm9vYmE=x", "Zm9vYmF=", "!!!!"}) {
    CHECK_FALSE(from_base64(bad));
  }
}

TEST_CASE("secrets are equal only in length and every byte") {
  CHECK(equal_secrets("secret", "secret"));
  CHECK_FALSE(equal_secrets("secret", "secreT"));
  CHECK_FALSE(equal_secrets("secret", "secre"));
  CHECK_FALSE(equal_secrets(random_bytes(16), random_bytes(16)));
}

}  // namespace trias::crypto
