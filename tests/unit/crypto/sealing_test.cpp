#include "crypto/sealing.hpp"

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <ostream>
#include <set>

#include "crypto/ciphers.hpp"
#include "crypto/primitives.hpp"
#include "tests/unit/crypto/hex.hpp"

namespace trias::crypto {
namespace {

using Cause = OpenError::Cause;

std::vector<ColumnKey> one_key_of_each_kind() {
  return {ColumnKey::generate(1, Mode::randomized, Cipher::aes),
          ColumnKey::generate(0x100, Mode::randomized, Cipher::sm4),
          ColumnKey::generate(0x8081, Mode::deterministic, Cipher::aes),
          ColumnKey::generate(ColumnKey::largest_id, Mode::deterministic, Cipher::sm4)};
}

std::string sealed(Sealer& sealer, std::string_view plaintext) {
  std::string out;
  sealer.seal(plaintext, out);
  return out;
}

std::string sealed(const ColumnKey& key, std::string_view plaintext) {
  Sealer sealer(key);
  return sealed(sealer, plaintext);
}

std::string opened(Opener& opener, std::string_view value) {
  std::string out;
  opener.open(value, out);
  return out;
}

std::optional<Cause> failure(Opener& opener, std::string_view value) {
  std::string out = "kept";
  try {
    opener.open(value, out);
    return std::nullopt;
  } catch (const OpenError& error) {
    CHECK(out == "kept");
    return error.cause();
  }
}

// Every argument is in hex.
void check_gcm(Gcm& gcm, const char* key, const char* nonce, const char* associated, const char* plaintext,
               const char* expected) {
  const std::string text = from_hex(plaintext);
  std::string ciphertext(text.size() + tag_size, '\0');
  gcm.set_key(from_hex(key).data());
  gcm.encrypt(from_hex(nonce).data(), from_hex(associated), text, ciphertext.data());
  CHECK(to_hex(ciphertext) == expected);
  std::string back(text.size(), '\0');
  CHECK(gcm.decrypt(from_hex(nonce).data(), from_hex(associated), ciphertext, back.data()));
  CHECK(back == text);
  ciphertext.back() ^= 1;
  CHECK_FALSE(gcm.decrypt(from_hex(nonce).data(), from_hex(associated), ciphertext, back.data()));
}

void check_siv(const char* key, const char* associated, const char* plaintext, const char* expected) {
  Siv siv(Cipher::aes, from_hex(key));
  const std::string text = from_hex(plaintext);
  std::string ciphertext(tag_size + text.size(), '\0');
  siv.encrypt(from_hex(associated), text, ciphertext.data());
  CHECK(to_hex(ciphertext) == expected);
  std::string back(text.size(), '\0');
  CHECK(siv.decrypt(from_hex(associated), ciphertext, back.data()));
  CHECK(back == text);
  ciphertext.back() ^= 1;
  CHECK_FALSE(siv.decrypt(from_hex(associated), ciphertext, back.data()));
}

std::string encrypted_block(Cipher cipher, const char* key, const char* block) {
  std::string out(block_size, '\0');
  BlockCipher(cipher, from_hex(key)).encrypt(from_hex(block), out.data());
  return to_hex(out);
}

}  // namespace

TEST_CASE("the block ciphers match FIPS 197 appendix C.3 and GB/T 32907 appendix A.1") {
  CHECK(encrypted_block(Cipher::aes, "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f",
                        "00112233445566778899aabbccddeeff") == "8ea2b7ca516745bfeafc49904b496089");
  CHECK(encrypted_block(Cipher::sm4, "0123456789abcdeffedcba9876543210",
                        "0123456789abcdeffedcba9876543210") == "681edf34d206965e86b3e94f536e4246");
}

TEST_CASE("AES-GCM matches cases 13, 14 and 16 of McGrew and Viega's specification, in both libraries") {
  const char* zero_key = "0000000000000000000000000000000000000000000000000000000000000000";
  const char* zero_nonce = "000000000000000000000000";
  for (const auto& gcm : {make_gcm(Cipher::aes), make_portable_aes_gcm()}) {
    check_gcm(*gcm, zero_key, zero_nonce, "", "", "530f8afbc74536b9a963b4f1c4cb738b");
    check_gcm(*gcm, zero_key, zero_nonce, "", "00000000000000000000000000000000",
              "cea7403d4d606b6e074ec5d3baf39d18d0d1c8a799996bf0265b98b5d48ab919");
    check_gcm(*gcm, "feffe9928665731c6d6a8f9467308308feffe9928665731c6d6a8f9467308308",
              "cafebabefacedbaddecaf888", "feedfacedeadbeeffeedfacedeadbeefabaddad2",
              "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
              "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39",
              "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa"
              "8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662"
              "76fc6ece0f4e1768cddf8853bb2d551b");
  }
}

TEST_CASE("SM4-GCM matches RFC 8998 appendix A.1") {
  check_gcm(*make_gcm(Cipher::sm4), "0123456789abcdeffedcba9876543210", "00001234567800000000abcd",
            "feedfacedeadbeeffeedfacedeadbeefabaddad2",
            "aaaaaaaaaaaaaaaabbbbbbbbbbbbbbbbccccccccccccccccdddddddddddddddd"
            "eeeeeeeeeeeeeeeeffffffffffffffffeeeeeeeeeeeeeeeeaaaaaaaaaaaaaaaa",
            "17f399f08c67d5ee19d0dc9969c4bb7d5fd46fd3756489069157b282bb200735"
            "d82710ca5c22f0ccfa7cbf93d496ac15a56834cbcf98c397b4024a2691233b8d"
            "83de3541e4c2b58177e065a9bf7b62ec");
}

TEST_CASE("AES-SIV matches RFC 5297 appendix A.1") {
  check_siv("fffefdfcfbfaf9f8f7f6f5f4f3f2f1f0f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff",
            "101112131415161718191a1b1c1d1e1f2021222324252627", "112233445566778899aabbccddee",
            "85632d07c6e8f37f950acd320a2ecc9340c02b9690c4dc04daef7f6afe5c");
}

// A separate implementation of the format made these. Stored data depends on them: never change one.
TEST_CASE("values of format 1 open for ever") {
  struct Pinned {
    Mode mode;
    Cipher cipher;
    const char* empty;
    const char* salary;
  };
  const std::vector<Pinned> pinned{
      {Mode::randomized, Cipher::aes,
       "010a0b0cf0f1f2f3f4f5f6f7f8f9fafbfcfdfeff5aefcc03ce9fb09dbd80e033081ff134",
       "010a0b0cf0f1f2f3f4f5f6f7f8f9fafbfcfdfeff0ae7d9c5e61f040e3db49e21aca3e90a"
       "364fefa2bec50830d1204c15d8b490f907a8"},
      {Mode::randomized, Cipher::sm4,
       "010a0b0cf0f1f2f3f4f5f6f7f8f9fafbfcfdfeff5355531a1e9745bfd88d7bab9375f22d",
       "010a0b0cf0f1f2f3f4f5f6f7f8f9fafbfcfdfeff373ec7fd3a47412a3848f5c57cb94ec2"
       "1ec57a7205c567b3a493f25f9cb8819a3c51"},
      {Mode::deterministic, Cipher::aes, "010a0b0c4a6eabb17484c1fd843b46d28abec448",
       "010a0b0ca8298996b3983fb63de1fdcb1e2f0992f49c63afdbf56aa8c2a3f9349aeee1d7370b"},
      {Mode::deterministic, Cipher::sm4, "010a0b0c5ca631b581686f2e0a3c02186a66522b",
       "010a0b0cd81d324d5d3e274d67bb5a3546b860ba9324b79e6df75d436296fa81e2d3a4164019"},
  };
  for (const Pinned& pin : pinned) {
    std::string bytes{1, static_cast<char>(pin.mode), static_cast<char>(pin.cipher), 10, 11, 12};
    const std::size_t size = key_size(pin.cipher) * (pin.mode == Mode::deterministic ? 2 : 1);
    for (std::size_t i = 0; i < size; ++i) bytes += static_cast<char>(i);
    const ColumnKey key = ColumnKey::from_bytes(bytes);
    CHECK(key.to_bytes().view() == bytes);
    Opener opener(key);
    CHECK(opened(opener, from_hex(pin.empty)).empty());
    CHECK(opened(opener, from_hex(pin.salary)) == "a salary of 120000");
    if (pin.mode == Mode::randomized) continue;
    CHECK(to_hex(sealed(key, {})) == pin.empty);
    CHECK(to_hex(sealed(key, "a salary of 120000")) == pin.salary);
  }
}

TEST_CASE("values of every size round-trip, through one opener that holds every key") {
  const std::vector<ColumnKey> keys = one_key_of_each_kind();
  Opener opener(keys);
  std::vector<std::size_t> sizes{4096, (1U << 20U) + 1};
  for (std::size_t size = 0; size < 300; ++size) sizes.push_back(size);
  for (const ColumnKey& key : keys) {
    CHECK(minimum_sealed_size(key) == (key.mode() == Mode::randomized ? 36 : 20));
    Sealer sealer(key);
    for (const std::size_t size : sizes) {
      const std::string plaintext = random_bytes(size);
      const std::string value = sealed(sealer, plaintext);
      CHECK(value.size() == size + minimum_sealed_size(key));
      CHECK(value.starts_with(sealed_prefix(key)));
      CHECK(sealed_key_id(value) == key.id());
      CHECK(opened(opener, value) == plaintext);
      CHECK((sealed(sealer, plaintext) == value) == (key.mode() == Mode::deterministic));
    }
  }
}

TEST_CASE("a string is appended to, and a span must be large enough") {
  for (const ColumnKey& key : one_key_of_each_kind()) {
    Sealer sealer(key);
    Opener opener(key);
    std::string row = "row:";
    sealer.seal("value", row);
    std::string text = "text:";
    opener.open(std::string_view(row).substr(4), text);
    CHECK(text == "text:value");

    std::vector<char> room(sealer.sealed_size(5));
    CHECK_THROWS_AS(sealer.seal("values", room), std::length_error);
    CHECK(sealer.seal("value", room) == room.size());
    const std::string_view value(room.data(), room.size());
    std::array<char, 5> out{};
    CHECK_THROWS_AS(opener.open(value, std::span(out).first(4)), std::length_error);
    CHECK(opener.open(value, out) == 5);
    CHECK(std::string_view(out.data(), 5) == "value");
    CHECK(opener.open(sealed(key, {}), std::span<char>()) == 0);

    room[4 + (key.mode() == Mode::randomized ? 21 : 20)] ^= 1;
    CHECK_THROWS_AS(opener.open(value, out), OpenError);
    CHECK(out == std::array<char, 5>{});
  }
}

TEST_CASE("every changed bit and every cut is an error that names its cause") {
  for (const ColumnKey& key : one_key_of_each_kind()) {
    Opener opener(key);
    for (const std::string_view plaintext : {"", "a salary of 120000"}) {
      const std::string value = sealed(key, plaintext);
      for (std::size_t bit = 0; bit < value.size() * 8; ++bit) {
        std::string changed = value;
        changed[bit / 8] ^= static_cast<char>(1U << bit % 8);
        CHECK(failure(opener, changed) == (bit < 8    ? Cause::unknown_format
                                           : bit < 32 ? Cause::unknown_key
                                                      : Cause::damaged));
      }
      for (std::size_t size = 0; size < value.size(); ++size) {
        CHECK(failure(opener, value.substr(0, size)) == (size < 4 ? Cause::unknown_format : Cause::damaged));
      }
      CHECK(failure(opener, value + '\0') == Cause::damaged);
      CHECK(opened(opener, value) == plaintext);
    }
    const ColumnKey namesake = ColumnKey::generate(key.id(), key.mode(), key.cipher());
    CHECK(failure(opener, sealed(namesake, "value")) == Cause::damaged);
  }
}

TEST_CASE("nonces never repeat, in one sealer or across a fork") {
  Sealer sealer(ColumnKey::generate(1, Mode::randomized, Cipher::aes));
  std::set<std::string> values;
  for (int i = 0; i < 1000; ++i) values.insert(sealed(sealer, ""));
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  std::string value = sealed(sealer, "");
  if (child == 0) _exit(write(ends[1], value.data(), value.size()) > 0 ? 0 : 1);
  values.insert(value);
  close(ends[1]);
  CHECK(read(ends[0], value.data(), value.size()) == 36);
  values.insert(value);
  close(ends[0]);
  waitpid(child, nullptr, 0);
  CHECK(values.size() == 1002);
}

TEST_CASE("only whole keys of a known kind are read") {
  const std::string good(ColumnKey::generate(7, Mode::randomized, Cipher::aes).to_bytes().view());
  CHECK(ColumnKey::from_bytes(good).id() == 7);
  for (std::size_t size = 0; size < good.size(); ++size) {
    CHECK_THROWS_AS(ColumnKey::from_bytes(good.substr(0, size)), std::invalid_argument);
  }
  for (std::size_t field = 0; field < 3; ++field) {
    std::string bad = good;
    bad[field] = 3;
    CHECK_THROWS_AS(ColumnKey::from_bytes(bad), std::invalid_argument);
  }
  for (const std::uint32_t id : {0U, ColumnKey::largest_id + 1}) {
    CHECK_THROWS_AS(ColumnKey::generate(id, Mode::randomized, Cipher::aes), std::invalid_argument);
  }
}

}  // namespace trias::crypto
