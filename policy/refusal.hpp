#pragma once

#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace trias::policy {

// An error that reaches the client as an ordinary PostgreSQL error.
struct Refusal : std::runtime_error {
  Refusal(std::string state, const std::string& message, std::string way_forward = {})
      : std::runtime_error(message), sqlstate(std::move(state)), hint(std::move(way_forward)) {}

  std::string sqlstate;
  std::string hint;
  std::optional<std::size_t> offset;  // of the fault, in bytes from the start of the statement's text
};

inline Refusal denied(const std::string& message, std::string hint) {
  return {"42501", message, std::move(hint)};
}

inline Refusal unsupported(const std::string& message, std::string hint) {
  return {"0A000", message, std::move(hint)};
}

}  // namespace trias::policy
