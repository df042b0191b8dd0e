#include "crypto/stream.hpp"

#include <sodium.h>

#include <stdexcept>

#include "crypto/ciphers.hpp"
#include "crypto/primitives.hpp"

namespace trias::crypto {
namespace {

using StreamState = crypto_secretstream_xchacha20poly1305_state;

constexpr std::size_t stream_box_bytes = stream_key_bytes + crypto_box_SEALBYTES;

static_assert(stream_header_bytes == stream_box_bytes + crypto_secretstream_xchacha20poly1305_HEADERBYTES);
static_assert(frame_overhead == crypto_secretstream_xchacha20poly1305_ABYTES);
static_assert(stream_key_bytes == crypto_box_PUBLICKEYBYTES);

const unsigned char* read_from(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
unsigned char* write_to(char* bytes) { return reinterpret_cast<unsigned char*>(bytes); }
StreamState* state_in(Secret& room) { return reinterpret_cast<StreamState*>(room.data()); }

Secret secret_mac(std::string_view key, std::string_view text) {
  std::string mac = hmac_sha256(key, text);
  return Secret::take(mac);
}

struct RecoveredKeys {
  explicit RecoveredKeys(std::string_view seed)
      : known{std::string(stream_key_bytes, '\0'), hmac_sha256(seed, "backup authentication")} {
    start_libraries();
    crypto_box_seed_keypair(write_to(known.public_key.data()), write_to(private_key.data()),
                            read_from(secret_mac(seed, "backup encryption").view()));
  }

  StreamKeys known;
  Secret private_key{crypto_box_SECRETKEYBYTES};
};

Secret frame_key(const StreamKeys& keys, std::string_view context, const Secret& random) {
  return secret_mac(keys.authentication_key, Secret::joined({context, random.view()}).view());
}

}  // namespace

StreamKeys StreamKeys::from(std::string_view seed) { return RecoveredKeys(seed).known; }

StreamSealer::StreamSealer(const StreamKeys& keys, std::string_view context)
    : state_(sizeof(StreamState)), header_(stream_header_bytes, '\0') {
  start_libraries();
  const Secret random = Secret::random(stream_key_bytes);
  if (keys.public_key.size() != stream_key_bytes ||
      crypto_box_seal(write_to(header_.data()), read_from(random.view()), random.size(),
                      read_from(keys.public_key)) != 0) {
    throw std::invalid_argument("the key for backups is not an X25519 public key");
  }
  crypto_secretstream_xchacha20poly1305_init_push(state_in(state_), write_to(&header_[stream_box_bytes]),
                                                  read_from(frame_key(keys, context, random).view()));
}

std::string StreamSealer::seal(std::string_view frame, bool is_last) {
  std::string sealed(frame.size() + frame_overhead, '\0');
  crypto_secretstream_xchacha20poly1305_push(state_in(state_), write_to(sealed.data()), nullptr,
                                             read_from(frame), frame.size(), nullptr, 0,
                                             is_last ? crypto_secretstream_xchacha20poly1305_TAG_FINAL
                                                     : crypto_secretstream_xchacha20poly1305_TAG_MESSAGE);
  return sealed;
}

std::optional<StreamOpener> StreamOpener::start(std::string_view seed, std::string_view context,
                                                std::string_view header) {
  const RecoveredKeys keys(seed);
  Secret random(stream_key_bytes);
  if (header.size() != stream_header_bytes ||
      crypto_box_seal_open(write_to(random.data()), read_from(header), stream_box_bytes,
                           read_from(keys.known.public_key), read_from(keys.private_key.view())) != 0) {
    return std::nullopt;
  }
  Secret state(sizeof(StreamState));
  crypto_secretstream_xchacha20poly1305_init_pull(state_in(state), read_from(header.substr(stream_box_bytes)),
                                                  read_from(frame_key(keys.known, context, random).view()));
  return StreamOpener(std::move(state));
}

std::optional<StreamOpener::Frame> StreamOpener::open(std::string_view sealed) {
  if (sealed.size() < frame_overhead) return std::nullopt;
  std::string bytes(sealed.size() - frame_overhead, '\0');
  unsigned char tag = 0;
  if (crypto_secretstream_xchacha20poly1305_pull(state_in(state_), write_to(bytes.data()), nullptr, &tag,
                                                 read_from(sealed), sealed.size(), nullptr, 0) != 0) {
    return std::nullopt;
  }
  return Frame{std::move(bytes), tag == crypto_secretstream_xchacha20poly1305_TAG_FINAL};
}

}  // namespace trias::crypto
