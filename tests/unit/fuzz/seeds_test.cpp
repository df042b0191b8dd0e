#include <doctest/doctest.h>

#include <random>

#include "tests/fuzz/target.hpp"

namespace trias::fuzz {
namespace {

// Cut short, or with a byte changed, or with a stretch dropped or repeated.
std::string damaged(std::string bytes, std::mt19937& random) {
  for (auto count = random() % 3 + 1; count > 0 && !bytes.empty(); --count) {
    const std::size_t place = random() % bytes.size();
    const std::size_t length = random() % 8 + 1;
    const auto kind = random() % 8;
    if (kind == 0) {
      bytes.resize(place);
    } else if (kind < 3) {
      bytes.erase(place, length);
    } else if (kind < 5) {
      const std::string stretch = bytes.substr(place, length);
      bytes.insert(random() % bytes.size(), stretch);
    } else {
      bytes[place] = static_cast<char>(random());
    }
  }
  return bytes;
}

}  // namespace

TEST_CASE("every fuzz target passes its seeds, whole and damaged") {
  constexpr int rounds = 100;
  REQUIRE_FALSE(targets().empty());
  for (const auto& named : targets()) {
    CAPTURE(named.first);
    std::mt19937 random(1);
    for (const std::string& whole : named.second.seeds()) {
      for (int round = 0; round < rounds; ++round) {
        const std::string bytes = round == 0 ? whole : damaged(whole, random);
        CAPTURE(bytes);
        CHECK_NOTHROW(named.second.run(Input(bytes)));
      }
    }
  }
}

}  // namespace trias::fuzz
