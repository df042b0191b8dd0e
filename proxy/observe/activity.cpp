#include "proxy/observe/activity.hpp"

#include <atomic>
#include <string_view>
#include <utility>

#include "proxy/engine/control_connection.hpp"
#include "proxy/observe/tally.hpp"

namespace trias::proxy {
namespace {

std::atomic<bool> draining;

}  // namespace

void start_draining() { draining = true; }

bool is_draining() { return draining; }

Activity::Activity() { count_sessions(1); }

Activity::~Activity() {
  count_sessions(-1);
  if (is_busy_) count_busy_sessions(-1);
}

void Activity::admit(char message_type) {
  // Nothing answers Terminate, Flush, or the rest of a COPY that has failed.
  if (std::string_view("XHdcf").contains(message_type)) return;
  if (!is_busy_ && draining)
    throw EngineError("57P01", "terminating connection because the server is stopping");
  on_request();
}

void Activity::on_request() {
  is_finishing_ = false;
  if (!std::exchange(is_busy_, true)) count_busy_sessions(1);
}

void Activity::on_replies_sent() {
  if (std::exchange(is_finishing_, false) && std::exchange(is_busy_, false)) count_busy_sessions(-1);
}

}  // namespace trias::proxy
