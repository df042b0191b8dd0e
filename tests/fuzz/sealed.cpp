// Sealed values and stored keys.
#include <algorithm>

#include "crypto/sealing.hpp"
#include "tests/fuzz/target.hpp"

namespace trias::fuzz {
namespace {

using crypto::ColumnKey;

// One of each kind, the same in every run.
const std::vector<ColumnKey>& fixed_keys() {
  static const std::vector<ColumnKey> keys = [] {
    std::vector<ColumnKey> made;
    for (const auto mode : {crypto::Mode::randomized, crypto::Mode::deterministic}) {
      for (const auto cipher : {crypto::Cipher::aes, crypto::Cipher::sm4}) {
        std::string material(ColumnKey::generate(1, mode, cipher).material().size(), 'k');
        material.front() = static_cast<char>(made.size());
        made.push_back(ColumnKey::from_material(made.size() + 1, mode, cipher, material));
      }
    }
    return made;
  }();
  return keys;
}

std::optional<std::string> opened(std::string_view sealed) {
  static crypto::Opener opener(fixed_keys());
  std::string out = ">";
  if (succeeds<crypto::OpenError>([&] { opener.open(sealed, out); })) return out.substr(1);
  require(out == ">", "a failure leaves no plaintext");
  return std::nullopt;
}

void run_sealed(Input input) {
  const ColumnKey& key = input.one_of(fixed_keys());
  const std::size_t place = input.byte();
  const char change = static_cast<char>(std::max<int>(input.byte(), 1));
  require(!opened(input.rest), "nothing opens that we didn't seal");
  succeeds<std::invalid_argument>([&] {
    require(ColumnKey::from_bytes(input.rest).to_bytes().view() == input.rest, "a key reads back the same");
  });

  std::string sealed;
  crypto::Sealer(key).seal(input.rest, sealed);
  require(opened(sealed) == input.rest && crypto::sealed_key_id(sealed) == key.id(), "a sealed value opens");
  require(!opened(sealed.substr(0, place % sealed.size())) && !opened(sealed + change), "its length counts");
  sealed[place % sealed.size()] ^= change;
  require(!opened(sealed), "each of its bits counts");
}

Seeds sealed_seeds() {
  Seeds seeds;
  for (const ColumnKey& key : fixed_keys()) {
    const int which = static_cast<int>(key.id()) - 1;
    seeds.push_back(seed({which, 3, 1}, sealed_prefix(key) + std::string(40, 'x')));
    seeds.push_back(seed({which, 20, 64}, key.to_bytes().view()));
  }
  return seeds;
}

const bool has_sealed = enrol("sealed", {run_sealed, sealed_seeds});

}  // namespace
}  // namespace trias::fuzz
