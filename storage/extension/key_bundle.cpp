#include "storage/extension/key_bundle.hpp"

#include <sodium.h>

#include <stdexcept>

namespace trias::extension {
namespace {

constexpr std::uint32_t bundle_format = 1;
constexpr std::size_t number_size = 4;

static_assert(sizeof(TransportKeys::public_key) == crypto_box_PUBLICKEYBYTES);
static_assert(sizeof(TransportKeys::secret_key) == crypto_box_SECRETKEYBYTES);

unsigned char* bytes(char* text) { return reinterpret_cast<unsigned char*>(text); }
const unsigned char* bytes(const char* text) { return reinterpret_cast<const unsigned char*>(text); }

void start_sodium() {
  if (sodium_init() < 0) throw std::runtime_error("libsodium could not start");
}

std::string number(std::uint32_t value) {
  return {static_cast<char>(value >> 24U), static_cast<char>(value >> 16U), static_cast<char>(value >> 8U),
          static_cast<char>(value)};
}

std::string_view take(std::string_view& rest, std::size_t size) {
  if (rest.size() < size) throw std::invalid_argument("a bundle of keys is cut short");
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

std::uint32_t take_number(std::string_view& rest) {
  std::uint32_t value = 0;
  for (const char byte : take(rest, number_size)) value = value << 8U | static_cast<unsigned char>(byte);
  return value;
}

}  // namespace

TransportKeys TransportKeys::generate() {
  start_sodium();
  TransportKeys made{};
  crypto_box_keypair(bytes(made.public_key.data()), bytes(made.secret_key.data()));
  return made;
}

std::string KeyBundle::boxed_for(std::string_view public_key) const {
  start_sodium();
  std::string header = number(bundle_format) + number(slots.size());
  for (const auto& [id, slot] : slots) header += number(id) + number(slot.typmod) + number(slot.key);
  crypto::Secret clear(header);
  for (const auto& [id, key] : keys) {
    const crypto::Secret stored = key.to_bytes();
    clear = crypto::Secret::joined({clear.view(), number(stored.size()), stored.view()});
  }
  std::string box(clear.size() + crypto_box_SEALBYTES, '\0');
  if (public_key.size() != crypto_box_PUBLICKEYBYTES ||
      crypto_box_seal(bytes(box.data()), bytes(clear.data()), clear.size(), bytes(public_key.data())) != 0) {
    throw std::invalid_argument("the engine's transport key is not an X25519 public key");
  }
  return box;
}

bool KeyBundle::add_boxed(std::string_view box, const TransportKeys& transport) {
  start_sodium();
  if (box.size() <= crypto_box_SEALBYTES) return false;
  crypto::Secret clear(box.size() - crypto_box_SEALBYTES);
  if (crypto_box_seal_open(bytes(clear.data()), bytes(box.data()), box.size(),
                           bytes(transport.public_key.data()), bytes(transport.secret_key.data())) != 0) {
    return false;
  }
  std::string_view rest = clear.view();
  if (take_number(rest) != bundle_format) throw std::invalid_argument("a bundle of keys is not of format 1");
  for (std::uint32_t left = take_number(rest); left > 0; --left) {
    Slot& slot = slots[static_cast<std::int32_t>(take_number(rest))];
    slot.typmod = static_cast<std::int32_t>(take_number(rest));
    slot.key = take_number(rest);
  }
  while (!rest.empty()) {
    const crypto::ColumnKey key = crypto::ColumnKey::from_bytes(take(rest, take_number(rest)));
    keys.insert_or_assign(key.id(), key);
  }
  return true;
}

}  // namespace trias::extension
