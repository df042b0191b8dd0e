#include "proxy/pool/session_state.hpp"

#include <fmt/format.h>

#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/case_conv.hpp>
#include <iterator>
#include <sstream>

#include "policy/install/install.hpp"
#include "policy/sql/quote.hpp"
#include "policy/sql/syntax.hpp"
#include "proxy/engine/dial.hpp"
#include "proxy/wire/deadline.hpp"

namespace trias::proxy {
namespace {

using wire::Task;

// It runs under the session's settings, which it must read before it changes any. Every row is a kind, a name
// and a value. Text that may not be ASCII is in hex, whatever client_encoding is. The DO block answers
// through lock_timeout, since a custom setting would leave a trace.
constexpr std::string_view inspection = R"(
BEGIN ISOLATION LEVEL READ COMMITTED;
SELECT CASE WHEN source OPERATOR(pg_catalog.<>) 'session' THEN 'declared' ELSE context END, name,
  pg_catalog.encode(pg_catalog.convert_to(setting, pg_catalog.getdatabaseencoding()), 'hex')
  FROM pg_catalog.pg_settings WHERE source OPERATOR(pg_catalog.=) 'session' OR name OPERATOR(pg_catalog.~~) '%.%';
SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '1s';
SET LOCAL jit = off;
DO 'BEGIN PERFORM lastval(); SET LOCAL lock_timeout = ''2s'';
    EXCEPTION WHEN object_not_in_prerequisite_state THEN WHEN insufficient_privilege THEN
    SET LOCAL lock_timeout = ''2s''; END';
SELECT 'custom', name, encode(convert_to(current_setting(name, true), getdatabaseencoding()), 'hex')
  FROM unnest({} || 'role'::text) name WHERE current_setting(name, true) IS NOT NULL
UNION ALL SELECT 'statement', encode(convert_to(name, 'UTF8'), 'hex'), array_to_string(parameter_types::oid[], ' ')
  FROM pg_prepared_statement()
UNION ALL SELECT 'sequences', '', '' WHERE current_setting('lock_timeout') = '2s'
UNION ALL SELECT 'temporary', '', '' WHERE pg_my_temp_schema() <> 0
UNION ALL SELECT 'pin', '', '' WHERE EXISTS (SELECT FROM pg_listening_channels())
  OR EXISTS (SELECT FROM pg_cursor() WHERE is_holdable)
  OR EXISTS (SELECT FROM pg_lock_status() WHERE pid = pg_backend_pid() AND locktype = 'advisory')
  OR EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema())
UNION ALL SELECT 'routines', '', concat(count(*), '/', sum(xmin::text::bigint), '/', max(oid))
  FROM pg_proc WHERE oid >= 16384;
ROLLBACK)";

constexpr std::string_view routines_listing = R"(
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '1s';
SELECT concat(CASE WHEN prorettype IN ('trigger'::regtype, 'event_trigger'::regtype) THEN 'trigger ' END,
  CASE WHEN lanname NOT IN ('sql', 'plpgsql') THEN 'foreign' END),
  encode(convert_to(proname, getdatabaseencoding()), 'hex'),
  encode(convert_to(CASE prosrc WHEN '' THEN pg_get_functiondef(p.oid) ELSE prosrc END, getdatabaseencoding()), 'hex')
  FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal')
    AND pronamespace NOT IN (SELECT oid FROM pg_namespace WHERE nspname IN ('trias', 'trias_private'));
ROLLBACK)";

struct Row {
  std::string kind;
  std::string name;
  std::string value;
};

struct Answers {
  std::vector<Row> rows;
  std::optional<wire::Report> error;
  char status = 'I';
};

Row read_row(wire::Cursor body) {
  Row row;
  int left = body.int16();
  for (std::string* cell : {&row.kind, &row.name, &row.value}) {
    if (left-- > 0) *cell = body.bytes(std::max(body.int32(), 0));
  }
  return row;
}

// Sends the queries that are in the channel's output, and reads their replies.
Task<Answers> exchange(Link& link, int queries, std::string& news) {
  co_await link.channel->flush();
  Answers answers;
  while (queries > 0) {
    const wire::Message message = co_await link.channel->read_message(SIZE_MAX);
    wire::Cursor body(message.body());
    if (message.type() == 'D') answers.rows.push_back(read_row(body));
    if (message.type() == 'A') news += message.bytes;
    if (message.type() == 'S') {
      const std::string name(body.string());
      link.parameters[name] = body.string();
    } else if (message.type() == 'E') {
      answers.error = wire::Report::parse(message.body());
      if (answers.error->get('V') != "ERROR") news += message.bytes;
    } else if (message.type() == 'Z') {
      answers.status = body.byte();
      --queries;
    }
  }
  co_return answers;
}

Task<Answers> run_block(Link& link, std::string script, std::string& news) {
  wire::Writer(link.channel->output(), 'Q').string(script);
  Answers answers = co_await exchange(link, 1, news);
  while (answers.status != 'I') {
    wire::Writer(link.channel->output(), 'Q').string("ROLLBACK");
    const Answers ending = co_await exchange(link, 1, news);
    answers.status = ending.status;
  }
  co_return answers;
}

std::vector<std::uint32_t> read_oids(const std::string& list) {
  std::istringstream stream(list);
  return {std::istream_iterator<std::uint32_t>(stream), {}};
}

SessionState state_in(const std::vector<Row>& rows) {
  SessionState state{.is_movable = true};
  policy::NameSet declared;  // by a library, so pg_settings has them
  for (const Row& row : rows) {
    if (row.kind == "statement") {
      state.statements[boost::algorithm::unhex(row.name)] = read_oids(row.value);
    } else if (row.kind == "custom") {
      if (declared.contains(row.name)) continue;
      state.settings.push_back({row.name, row.value});
      if (row.name != "role" && row.name != "trias.end_user") state.custom_settings.insert(row.name);
    } else if (!row.name.empty()) {
      declared.insert(boost::algorithm::to_lower_copy(row.name, std::locale::classic()));
      const bool is_transactions = policy::is_one_of(
          row.name, {"transaction_isolation", "transaction_read_only", "transaction_deferrable"});
      if (row.kind == "declared" || is_transactions) continue;
      state.settings.push_back({row.name, row.value});
      state.is_movable =
          state.is_movable && row.kind == "user";  // or a routine set it, with its owner's rights
    }
    state.is_movable = state.is_movable && row.kind != "pin";
    state.has_sequence_values = state.has_sequence_values || row.kind == "sequences";
    state.has_temporary_schema = state.has_temporary_schema || row.kind == "temporary";
  }
  return state;
}

SessionState unread_state(const Answers& answers) {
  return {.failure = std::string(answers.error ? answers.error->get('C') : "XX000")};
}

std::string inspection_of(const Habits& habits, const RoutineNotes& routines) {
  policy::NameSet names = routines.settings;
  names.insert(habits.settings().begin(), habits.settings().end());
  names.insert("trias.end_user");
  return fmt::format(fmt::runtime(inspection), policy::text_array({names.begin(), names.end()}));
}

// The values are parameters: they may be secrets, and other sessions can read a statement's text.
void write_restoration(std::string& out, const std::vector<Setting>& settings) {
  std::string rows;
  for (std::size_t number = 1; const Setting& setting : settings) {
    rows += fmt::format("{}({}, ${}::pg_catalog.text)", rows.empty() ? "" : ", ",
                        policy::quote_literal(setting.name), number++);
  }
  const std::string sql = fmt::format(
      "SELECT pg_catalog.count(pg_catalog.set_config(name, pg_catalog.convert_from(pg_catalog.decode(value, "
      "'hex'), pg_catalog.getdatabaseencoding()), false)) FROM (VALUES {}) settings (name, value)",
      rows);
  wire::Writer(out, 'P').string("").string(sql).int16(0);
  {
    wire::Writer bind(out, 'B');
    bind.string("").string("").int16(0).int16(settings.size());
    for (const Setting& setting : settings)
      bind.int32(static_cast<std::int32_t>(setting.value.size())).bytes(setting.value);
    bind.int16(0);
  }
  wire::Writer(out, 'E').string("").int32(0);
  wire::Writer(out, 'C').byte('S').string("");
  wire::Writer(out, 'S').bytes({});
}

}  // namespace

Task<SessionState> inspect_session(Link& link, const Habits& habits,
                                   std::shared_ptr<const RoutineNotes>& routines, std::string& news) {
  for (;;) {
    const Answers answers = co_await run_block(link, inspection_of(habits, *routines), news);
    const auto version = std::ranges::find(answers.rows, std::string("routines"), &Row::kind);
    if (answers.error || version == answers.rows.end()) co_return unread_state(answers);
    if (version->value == routines->fingerprint) co_return state_in(answers.rows);

    const Answers listed = co_await run_block(link, std::string(routines_listing), news);
    if (listed.error) co_return unread_state(listed);
    std::vector<RoutineNotes::Routine> found;
    found.reserve(listed.rows.size());
    for (const Row& row : listed.rows)
      found.push_back({boost::algorithm::unhex(row.name), boost::algorithm::unhex(row.value),
                       row.kind.contains("trigger"), row.kind.contains("foreign")});
    const std::size_t settings_asked = routines->settings.size();
    routines = std::make_shared<const RoutineNotes>(version->value, found, *routines);
    if (routines->settings.size() == settings_asked) co_return state_in(answers.rows);
  }
}

Task<std::optional<wire::Report>> restore_session(Link& link, const SessionState& state, bool is_used) {
  std::vector<std::string> queries;
  // First, so that the rest doesn't run under the last session's timeouts or isolation level.
  if (is_used) queries = {"RESET ALL", "DISCARD ALL", "RESET ROLE"};
  for (const std::string& query : queries) wire::Writer(link.channel->output(), 'Q').string(query);
  if (!state.settings.empty()) write_restoration(link.channel->output(), state.settings);
  const int batches = static_cast<int>(queries.size()) + (state.settings.empty() ? 0 : 1);
  std::string not_this_clients;
  Answers answers = co_await exchange(link, batches, not_this_clients);
  co_return std::move(answers.error);
}

Task<> close_link(Link link) {
  if (!link.channel) co_return;
  const std::function<void()> give_up = [&] { link.channel->close(); };
  const wire::Deadline deadline(link.channel->executor(), engine_connect_limit, give_up);
  try {
    wire::Writer(link.channel->output(), 'X').bytes({});
    co_await link.channel->flush();
    for (;;) co_await link.channel->receive();
  } catch (const boost::system::system_error&) {  // the engine's only answer is to close the connection
  }
}

}  // namespace trias::proxy
