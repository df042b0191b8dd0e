// The messages that come before a session. No I/O.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "proxy/wire/message.hpp"

namespace trias::wire {

// What a start-up packet begins with, after its length.
inline constexpr std::int32_t protocol_3_0 = 3 << 16;
inline constexpr std::int32_t cancel_request = 1234 << 16 | 5678;
inline constexpr std::int32_t tls_request = 1234 << 16 | 5679;
inline constexpr std::int32_t gss_request = 1234 << 16 | 5680;

// What an Authentication message ('R') begins with.
namespace authentication {
inline constexpr std::int32_t ok = 0;
inline constexpr std::int32_t cleartext = 3;
inline constexpr std::int32_t md5 = 5;
inline constexpr std::int32_t sasl = 10;
inline constexpr std::int32_t sasl_continue = 11;
inline constexpr std::int32_t sasl_final = 12;
}  // namespace authentication

struct Startup {
  // `user` and `database` are always there, cut as the engine would cut them. No user gives an empty one.
  std::map<std::string, std::string> parameters;
  std::vector<std::string> extensions;  // the names of the protocol options that were asked for

  // `packet` is what follows the version. Throws ProtocolError.
  static Startup read(Cursor packet);
};

}  // namespace trias::wire
