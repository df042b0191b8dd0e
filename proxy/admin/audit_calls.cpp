#include "proxy/admin/audit_calls.hpp"

#include <fmt/format.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <thread>

#include "audit/search/json.hpp"
#include "audit/search/report.hpp"
#include "audit/search/search.hpp"
#include "audit/verify/export.hpp"
#include "crypto/primitives.hpp"
#include "policy/model/policy.hpp"
#include "proxy/admin/call.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;
using namespace std::chrono_literals;

constexpr std::size_t max_query_bytes = 4 << 10;  // so that the call's record holds all of it
constexpr std::size_t part_bytes = 60 << 10;
constexpr std::int64_t default_tail = 20;
constexpr auto follow_interval = 200ms;

std::string query_text(const Call& call) { return call.body.contains("query") ? call.text("query") : ""; }

// The query, and a mark under the fault.
std::string describe(const audit::QueryError& error, std::string text) {
  std::replace_if(text.begin(), text.end(), [](unsigned char byte) { return byte < ' '; }, ' ');
  const auto characters = [](std::string_view part) {
    return icu::UnicodeString::fromUTF8(part).countChar32();
  };
  const std::string fault = text.substr(error.offset, error.length);
  const int column = characters(text.substr(0, error.offset));
  const std::string near = policy::suggest(fault, error.choices);
  return fmt::format("the query has a fault at column {}: {}\n  {}\n  {}{}\n  {}", column + 1, error.what(),
                     text, std::string(column, ' '), std::string(std::max(characters(fault), 1), '^'),
                     near.empty() ? error.help : near);
}

audit::Query query_of(const Call& call) {
  const std::string text = query_text(call);
  if (text.size() > max_query_bytes) {
    throw ApiError(Status::too_large,
                   fmt::format("the query is longer than the limit of {} KiB", max_query_bytes >> 10));
  }
  try {
    return audit::Query::parse(text, audit::system_time());
  } catch (const audit::QueryError& error) {
    throw ApiError(Status::bad_request, describe(error, text));
  }
}

// A call lists what came before it. Its own record would be unfinished.
audit::Query up_to_call(const Call& call, std::uint64_t first = 0) {
  return query_of(call).within({{first, call.sequence - 1}});
}

std::int64_t limit_of(const Call& call, std::int64_t fallback) {
  const json::value* limit = call.body.if_contains("limit");
  if (limit == nullptr) return fallback;
  if (limit->is_int64() && limit->get_int64() >= 0) return limit->get_int64();
  throw ApiError(Status::bad_request, "the body's \"limit\" must be a whole number, 0 or more");
}

bool flag_of(const Call& call, std::string_view key, bool fallback) {
  const json::value* flag = call.body.if_contains(key);
  if (flag == nullptr) return fallback;
  if (flag->is_bool()) return flag->get_bool();
  throw ApiError(Status::bad_request, fmt::format("the body's \"{}\" must be true or false", key));
}

// Sends records ahead of the answer, a part at a time.
struct Stream {
  const Call& call;
  std::string lines;
  std::int64_t records = 0;

  bool add(const audit::Record& record) {
    audit::append_json(lines, record);
    lines += '\n';
    return count();
  }
  bool count() {
    ++records;
    if (lines.size() >= part_bytes) flush();
    return true;
  }
  void flush() {
    call.send_ahead(lines);
    lines.clear();
  }
  json::object finish(const std::vector<std::string>& warnings) {
    flush();
    return {{"records", records}, {"warnings", json::array(warnings.begin(), warnings.end())}};
  }
};

// Where the newest `count` records that match begin.
std::uint64_t start_of_tail(const Call& call, std::int64_t count) {
  std::uint64_t start = call.sequence;
  const auto step_back = [&](const audit::Record& record) {
    if (count > 0) start = record.sequence;
    return --count > 0;
  };
  call.log.search({.query = up_to_call(call), .visit = step_back, .is_newest_first = true});
  return start;
}

bool is_still_admitted(const Call& call) {
  const std::optional<Account> account = call.store.account(call.caller.name);
  return account && account->role == call.caller.role && account->verifier == call.caller.verifier;
}

// One call and so one record, however long it lasts. A new record is sent once it has its outcome.
void follow(const Call& call, Stream& stream) {
  const audit::Query query = query_of(call);
  std::vector<audit::Range> unfinished;
  const auto defer = [&](std::uint64_t sequence) { unfinished.push_back({sequence, sequence}); };
  for (std::uint64_t next = call.sequence + 1; is_still_admitted(call);) {
    std::vector<audit::Range> wanted = std::exchange(unfinished, {});
    const std::uint64_t end = call.log.next_sequence();
    if (end > next) wanted.push_back({std::exchange(next, end), end - 1});
    try {
      if (!wanted.empty()) {
        call.log.search({.query = query.within(std::move(wanted)),
                         .visit = [&](const audit::Record& record) { return stream.add(record); },
                         .defer = defer});
      }
      if (stream.lines.empty()) stream.lines = "\n";  // only a write shows whether the caller is still there
      stream.flush();
    } catch (const ApiError&) {
      return;  // hanging up is how it is meant to end
    }
    std::this_thread::sleep_for(follow_interval);
  }
  throw ApiError(Status::forbidden, "the account's role or password has changed");
}

}  // namespace

json::object to_json(const audit::Verification& verification) {
  json::array faults;
  for (const audit::Fault& fault : verification.faults) {
    json::object row{{"fault", fault.text}};
    if (fault.record != 0) row["seq"] = fault.record;
    faults.push_back(std::move(row));
  }
  return {{"verified", verification.faults.empty()},
          {"records", verification.records},
          {"first_seq", verification.first_sequence},
          {"last_seq", verification.last_sequence},
          {"faults", std::move(faults)},
          {"notes", json::array(verification.notes.begin(), verification.notes.end())}};
}

audit::Checkpoint checkpoint_in(std::string_view text) {
  if (const auto checkpoint = audit::Checkpoint::from_json(text)) return *checkpoint;
  throw ApiError(Status::bad_request, "the checkpoint is not as `trias audit checkpoint` prints one");
}

json::value search_audit(const Call& call) {
  const std::int64_t limit = limit_of(call, INT64_MAX);
  Stream stream{call};
  const auto visit = [&](const audit::Record& record) {
    return limit > 0 && stream.add(record) && stream.records < limit;
  };
  return stream.finish(call.log.search({up_to_call(call), visit}));
}

json::value tail_audit(const Call& call) {
  const bool follows = flag_of(call, "follow", false);
  Stream stream{call};
  const auto visit = [&](const audit::Record& record) { return stream.add(record); };
  const std::uint64_t start = start_of_tail(call, limit_of(call, default_tail));
  json::object answer = stream.finish(call.log.search({up_to_call(call, start), visit}));
  if (follows) follow(call, stream);
  return answer;
}

json::value export_audit(const Call& call) {
  if (!flag_of(call, "signed", true)) return search_audit(call);
  Stream stream{call};
  audit::ExportWriter writer;
  const auto visit = [&](const audit::Record& record) {
    writer.add(record, stream.lines);
    return stream.count();
  };
  std::vector<std::string> faults = call.log.search({up_to_call(call), visit});
  // After the reading, so that it covers what was read.
  for (const audit::Fault& fault : call.log.verify({}).faults) faults.push_back(fault.text);
  writer.finish(query_text(call), audit::system_time(), faults.empty() ? &call.log.signing_key() : nullptr,
                stream.lines);
  json::object answer = stream.finish({});
  if (faults.empty()) return answer;
  throw ApiError(Status::conflict,
                 "the export is not signed, since the log does not verify: " + faults.front());
}

json::value report_audit(const Call& call) {
  audit::Report report;
  const auto visit = [&](const audit::Record& record) {
    if (report.add(record)) return true;
    throw ApiError(Status::unprocessable,
                   fmt::format("the report would have over {} rows: narrow it, as with since=1d",
                               audit::Report::max_rows));
  };
  const std::vector<std::string> warnings = call.log.search({up_to_call(call), visit});
  return json::object{{"rows", report.rows()}, {"warnings", json::array(warnings.begin(), warnings.end())}};
}

json::value verify_audit(const Call& call) {
  std::optional<audit::Checkpoint> kept;
  if (call.body.contains("checkpoint")) kept = checkpoint_in(call.text("checkpoint"));
  return to_json(call.log.verify(kept));
}

json::value sign_audit_checkpoint(const Call& call) { return json::parse(call.log.checkpoint().json()); }

json::value show_audit_key(const Call& call) {
  return json::object{{"public_key", crypto::to_base64(call.log.signing_key().public_key())}};
}

}  // namespace trias::proxy
