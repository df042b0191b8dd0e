#include "proxy/cli/logging.hpp"

#include <absl/time/time.h>
#include <spdlog/formatter.h>
#include <spdlog/spdlog.h>

#include <boost/json/object.hpp>
#include <boost/json/serialize.hpp>

#include "proxy/cli/output.hpp"

namespace trias::proxy {
namespace {

class LineFormatter : public spdlog::formatter {
 public:
  explicit LineFormatter(bool as_json) : as_json_(as_json) {}

  void format(const spdlog::details::log_msg& entry, spdlog::memory_buf_t& out) override {
    const std::string time =
        absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(entry.time), absl::UTCTimeZone());
    const std::string level = fmt::to_string(spdlog::level::to_string_view(entry.level));
    // Later lines are indented, so that no message can pass for another entry.
    const std::string message =
        visible_lines({entry.payload.data(), entry.payload.size()}, as_json_ ? "" : "  ");
    const std::string line = as_json_ ? boost::json::serialize(boost::json::object{
                                            {"time", time}, {"level", level}, {"message", message}})
                                      : fmt::format("[{}] [{}] {}", time, level, message);
    fmt::format_to(std::back_inserter(out), "{}\n", line);
  }

  std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<LineFormatter>(as_json_);
  }

 private:
  bool as_json_;
};

}  // namespace

void configure_logging(const Logging& logging) {
  spdlog::set_formatter(std::make_unique<LineFormatter>(logging.format == "json"));
  spdlog::set_level(spdlog::level::from_str(logging.level));
}

}  // namespace trias::proxy
