// /metrics, in Prometheus's text format. docs/operation.md lists the same families.
#include <fmt/format.h>

#include "proxy/govern/jurisdiction.hpp"
#include "proxy/observe/activity.hpp"
#include "proxy/observe/monitor.hpp"
#include "proxy/observe/tally.hpp"
#include "proxy/pool/pool.hpp"

namespace trias::proxy {
namespace {

constexpr double microseconds_in_second = 1e6;

std::string family(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}", name, help, type);
}

std::string gauge(std::string_view name, std::string_view help, double value) {
  return fmt::format("{}\n{} {}", family(name, "gauge", help), name, value);
}

std::string counter(std::string_view name, std::string_view help, std::int64_t value) {
  return fmt::format("{}\n{} {}", family(name, "counter", help), name, value);
}

std::string by_outcome(std::string_view name, std::string_view help,
                       const Counts<std::int64_t>::ByOutcome& counts) {
  constexpr std::array outcomes{"ok", "denied", "error", "unknown"};
  std::string text = family(name, "counter", help);
  for (std::size_t index = 0; index < outcomes.size(); ++index)
    text += fmt::format("\n{}{{outcome=\"{}\"}} {}", name, outcomes[index], counts[index]);
  return text;
}

std::string durations(const Counts<std::int64_t>& counts) {
  constexpr std::string_view name = "trias_statement_duration_seconds";
  std::string text = family(name, "histogram", "From a statement's decision to its last reply.");
  std::int64_t so_far = 0;
  for (std::size_t index = 0; index < counts.latencies.size(); ++index) {
    so_far += counts.latencies[index];
    const std::string bound = index < latency_bounds.size()
                                  ? fmt::to_string(latency_bounds[index] / microseconds_in_second)
                                  : "+Inf";
    text += fmt::format("\n{}_bucket{{le=\"{}\"}} {}", name, bound, so_far);
  }
  return text + fmt::format("\n{0}_sum {1}\n{0}_count {2}", name,
                            counts.microseconds / microseconds_in_second, so_far);
}

}  // namespace

HttpResponse Monitor::metrics() {
  const Vitals now = vitals();
  const Counts<std::int64_t> counts = tally();
  Jurisdiction& jurisdiction = governor_.jurisdiction();
  const ConversionStatus conversion = jurisdiction.converter.status();
  const Pool::Census pool = pool_.census();
  const std::vector<std::string> families{
      gauge("trias_start_time_seconds", "When the server started, in Unix time.", started_),
      gauge("trias_draining", "1 once the server is stopping.", is_draining()),
      gauge("trias_reload_successful", "0 if the last reload was refused.", is_reload_sound_),
      gauge("trias_connections", "SQL clients that are logged in.", counts.sessions),
      gauge("trias_connections_busy", "Those in a statement or a transaction.", counts.busy_sessions),
      gauge("trias_pool_size", "The most connections to the engine that clients may have.", pool_.size()),
      gauge("trias_pool_connections", "Those that they have, the administrators' too.", pool.connections),
      gauge("trias_pool_pinned", "Those that were asked for, and kept for a session's state.", pool.pinned),
      gauge("trias_pool_waiting", "Clients that are waiting for one.", pool.waiting),
      counter("trias_pool_handovers_total", "Connections given up for a waiting client.", pool.handovers),
      counter("trias_pool_timeouts_total", "Waits that reached the limit.", pool.timeouts),
      by_outcome("trias_logins_total", "Logins on the SQL port.", counts.logins),
      by_outcome("trias_statements_total", "Statements; denied counts refusals.", counts.statements),
      durations(counts),
      by_outcome("trias_admin_calls_total", "Calls of the admin API.", counts.admin_calls),
      gauge("trias_policy_version", "The policy in force.", jurisdiction.law()->version),
      gauge("trias_engine_up", "1 if the engine takes connections.", now.is_engine_up),
      gauge("trias_audit_writable", "1 if the audit log has room, and can be written.",
            now.is_audit_writable),
      gauge("trias_conversion_running", "1 while columns are being encrypted, decrypted or sealed again.",
            conversion.is_running),
      gauge("trias_conversion_progress_ratio", "How far that has come.", conversion.percent / 100.0),
      gauge("trias_conversion_blocked", "1 while it waits for a lock.", conversion.is_blocked),
      gauge("trias_conversion_failing", "1 if it keeps failing.", !conversion.failure.empty()),
      gauge("trias_backup_last_success_time_seconds", "In Unix time; 0 if none since the start.",
            last_backup_),
      counter("trias_backup_failures_total", "Backups that were begun and not finished.", failed_backups_)};
  return {Status::ok, fmt::format("{}", fmt::join(families, "\n")),
          "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace trias::proxy
