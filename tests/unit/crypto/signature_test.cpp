#include "crypto/signature.hpp"

#include <doctest/doctest.h>

#include "crypto/primitives.hpp"
#include "tests/unit/crypto/hex.hpp"

namespace trias::crypto {

TEST_CASE("Ed25519 gives the first test vector of RFC 8032") {
  const SigningKey key(from_hex("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60"));
  CHECK(to_hex(key.public_key()) == "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a");
  const std::string signature = key.sign("");
  CHECK(to_hex(signature) ==
        "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e06522490155"
        "5fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b");
  CHECK(is_signed("", signature, key.public_key()));
  CHECK_FALSE(is_signed("x", signature, key.public_key()));
  CHECK_FALSE(is_signed("", signature.substr(1), key.public_key()));
}

TEST_CASE("a hash chain is SHA-256 of its value and what is added") {
  HashChain chain;
  chain.add("a");
  chain.add("b");
  CHECK(chain.view() == sha256(sha256(std::string(32, '\0') + "a") + "b"));
}

}  // namespace trias::crypto
