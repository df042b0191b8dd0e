// Opens a client's own connection to the engine.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

#include "proxy/engine/address.hpp"
#include "proxy/wire/channel.hpp"

namespace trias::proxy {

struct CancelKey {
  std::int32_t process = 0;
  std::int32_t secret = 0;
  Turn turn = 0;
  auto operator<=>(const CancelKey&) const = default;
};

struct EngineLogin {
  std::unique_ptr<wire::Channel> channel;
  CancelKey key;
  std::map<std::string, std::string> parameters;  // as the engine reported them
  std::string greeting;                           // its notices and parameters, ready to forward
};

// The engine's own error, or a FATAL 08006 of ours when it can't be reached or trusted.
struct LoginRefused : std::runtime_error {
  explicit LoginRefused(wire::Report refusal)
      : std::runtime_error(std::string(refusal.get('M'))), report(std::move(refusal)) {}
  wire::Report report;
};

// `startup` holds the start-up packet's parameters, user and database among them. Throws LoginRefused.
wire::Task<EngineLogin> log_in_to_engine(const EngineAddress& engine,
                                         std::map<std::string, std::string> startup, std::string password);

// Returns once the engine has taken the request, or has failed to.
wire::Task<> cancel_in_engine(const EngineAddress& engine, CancelKey key);

}  // namespace trias::proxy
