// Reaches the engine, up to the point where a start-up packet can be sent.
#pragma once

#include <chrono>
#include <memory>

#include "proxy/engine/address.hpp"
#include "proxy/wire/channel.hpp"

namespace trias::proxy {

// For each of a name's addresses, and for TLS.
inline constexpr std::chrono::seconds engine_connect_limit{10};

// Honours sslmode as libpq does. Failures throw std::runtime_error.
wire::Task<std::unique_ptr<wire::Channel>> dial(const EngineAddress& engine, Turn turn);

}  // namespace trias::proxy
