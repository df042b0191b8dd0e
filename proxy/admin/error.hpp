#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace trias::proxy {

enum class Status : std::uint16_t {
  ok = 200,
  bad_request = 400,
  unauthenticated = 401,
  forbidden = 403,
  not_found = 404,
  conflict = 409,
  too_large = 413,
  unprocessable = 422,
  too_many_failures = 429,
  internal_error = 500,
  unavailable = 503,
};

// The message goes to the caller and into the audit log, so it holds no password, code or value.
struct ApiError : std::runtime_error {
  ApiError(Status kind, const std::string& message) : std::runtime_error(message), status(kind) {}
  Status status;
};

}  // namespace trias::proxy
