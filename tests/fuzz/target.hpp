// A parser under test, with what must hold of it whatever its input.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace trias::fuzz {

// Choices come off the front of the input, a byte each. What is left is the parser's.
class Input {
 public:
  explicit Input(std::string_view bytes) : rest(bytes) {}

  std::uint8_t byte() {
    const std::string_view first = take(1);
    return first.empty() ? 0 : first[0];
  }
  template <typename Items>
  const auto& one_of(const Items& items) {
    return items[byte() % items.size()];
  }
  std::string_view take(std::size_t most) {
    const std::string_view taken = rest.substr(0, most);
    rest.remove_prefix(taken.size());
    return taken;
  }
  std::string_view line() {
    const std::string_view taken = take(rest.find('\n'));
    take(1);
    return taken;
  }

  std::string_view rest;
};

using Seeds = std::vector<std::string>;

struct Target {
  // Catches only what its parser is meant to throw, so any other exception is a finding.
  void (*run)(Input input);
  Seeds (*seeds)();
};

inline std::map<std::string, Target>& targets() {
  static std::map<std::string, Target> all;
  return all;
}

inline bool enrol(const std::string& name, Target target) { return targets().emplace(name, target).second; }

inline void require(bool holds, std::string_view claim) {
  if (!holds) throw std::logic_error("it is false that " + std::string(claim));
}

// Only for input that may be refused. What follows from an accepted input must not throw at all.
template <typename Error, typename Action>
bool succeeds(const Action& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

// A seed: the choices, then the text.
inline std::string seed(std::initializer_list<int> choices, std::string_view text) {
  return std::string(choices.begin(), choices.end()).append(text);
}

}  // namespace trias::fuzz
