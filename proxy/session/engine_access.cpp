#include "proxy/session/engine_access.hpp"

#include <fmt/core.h>

#include "policy/sql/quote.hpp"

namespace trias::proxy {
namespace {

constexpr const char* terms_query =
    "SELECT concat(r.oid, ' ', d.oid), ARRAY(SELECT concat(setdatabase, ' ', setrole, setconfig) "
    "  FROM pg_db_role_setting WHERE setdatabase IN (0, d.oid) AND setrole IN (0, r.oid) ORDER BY 1), "
    "  rolcanlogin AND rolconnlimit = -1 AND datallowconn AND datconnlimit = -1 AND "
    "  has_database_privilege(r.oid, d.oid, 'CONNECT') AND "
    "  NOT to_jsonb(d) @> '{\"dathasloginevt\": true}' "  // login triggers came with PostgreSQL 17
    "FROM pg_roles r, pg_database d WHERE rolname = $1 AND datname = $2";

}  // namespace

EngineAccess::EngineAccess(Jurisdiction& jurisdiction, Pool& pool, const Visitor& visitor)
    : jurisdiction_(jurisdiction), pool_(pool), visitor_(visitor) {}

std::map<std::string, std::string> EngineAccess::startup() const {
  std::map<std::string, std::string> parameters = visitor_.parameters;
  parameters["user"] = visitor_.account.name;
  parameters["options"].insert(0, "-c trias.end_user= ");  // so that it can always be shown
  // The engine applies these after `options`, and the lower-case spelling last.
  if (visitor_.account.role == policy::AdminRole::security ||
      visitor_.account.role == policy::AdminRole::audit)
    parameters["search_path"] = "pg_catalog";
  return parameters;
}

// A claim changes what the account may see, and a connection remembers estimates of that.
std::string EngineAccess::startup_key() const {
  std::string key = fmt::format("{} {}", policy::role_name(visitor_.account.role), visitor_.account.claimed);
  for (const auto& [name, value] : startup()) key.append(1, '\0').append(name).append(1, '\0').append(value);
  return key;
}

wire::Task<Terms> EngineAccess::read_terms() {
  Terms terms;
  co_await jurisdiction_.workers.run([&] {
    try {
      const auto rows = jurisdiction_.maintenance.query(
          terms_query, {visitor_.account.name, visitor_.parameters.at("database")});
      if (!rows.empty()) terms = {rows[0][0], rows[0][1], rows[0][2] == "t"};
    } catch (const EngineError&) {  // then the session shares nothing
    }
  });
  co_return terms;
}

wire::Task<bool> EngineAccess::join_lineage() {
  const std::shared_ptr<Lineage> known = pool_.lineage(startup_key());
  if (!known || !known->terms.is_open) co_return false;
  const Terms terms = co_await read_terms();
  if (terms == known->terms) lineage_ = known;
  co_return lineage_ != nullptr;
}

// Stored code can change its own role's password in the engine, where only Trias's is of any use.
void EngineAccess::restore_password() {
  const std::string& name = visitor_.account.name;
  const auto role = jurisdiction_.maintenance.query("SELECT oid FROM pg_roles WHERE rolname = $1", {name});
  if (role.empty() || role[0][0] != std::to_string(visitor_.account.role_oid)) return;
  jurisdiction_.maintenance.query(
      fmt::format("ALTER ROLE {} PASSWORD {}", policy::quote_name(name),
                  policy::quote_literal(jurisdiction_.secrets.engine_verifier(name))));
}

// Gives whether another host has taken over since that turn.
bool EngineAccess::find_primary(Turn since) {
  const EngineAddress& engine = jurisdiction_.engine;
  try {
    if (engine.turn() == since) const ControlConnection probe(engine, engine.database);
  } catch (const EngineError& error) {
    throw LoginRefused(
        wire::Report("FATAL", "08006", fmt::format("could not connect to the engine: {}", error.what())));
  }
  return engine.turn() != since;
}

wire::Task<EngineLogin> EngineAccess::log_in() {
  const EngineAddress& engine = jurisdiction_.engine;
  for (bool has_restored = false;;) {
    const Turn turn = engine.turn();
    wire::Report refusal;
    try {
      co_return co_await log_in_to_engine(engine, startup(),
                                          jurisdiction_.secrets.engine_password(visitor_.account.name));
    } catch (const LoginRefused& refused) {
      refusal = refused.report;
    }
    bool may_succeed = false;
    if (refusal.get('C') == "28P01" && !std::exchange(has_restored, true)) {
      co_await jurisdiction_.workers.run([&] { restore_password(); });
      may_succeed = true;
    } else if (!engine.other_hosts.empty() && (refusal.get('C') == "08006" || refusal.get('C') == "57P03")) {
      co_await jurisdiction_.workers.run([&] { may_succeed = find_primary(turn); });
    }
    if (!may_succeed) throw LoginRefused(refusal);
  }
}

wire::Task<Link> EngineAccess::connect() {
  const EngineAddress& engine = jurisdiction_.engine;
  const auto start = Pool::Clock::now();
  Link link;
  EngineLogin& login = link;
  Terms terms;
  do {
    login = co_await log_in();
    // The control role reads them from a primary only, and so finds out if this host has become a standby.
    terms = co_await read_terms();
    if (terms.identity.empty() && !engine.other_hosts.empty())
      co_await jurisdiction_.workers.run([&] { find_primary(login.key.turn); });
  } while (login.key.turn != engine.turn());
  // A standby may have missed the last change of policy.
  if (login.key.turn != 0 && !terms.identity.empty())
    co_await jurisdiction_.workers.run(
        [&] { jurisdiction_.database(visitor_.parameters.at("database"))->refresh(); });
  if (lineage_ && !lineage_->terms.identity.empty() && terms.identity != lineage_->terms.identity) {
    throw LoginRefused(wire::Report(
        "FATAL", "57P01", "this session's account or database can no longer be found in the engine"));
  }
  lineage_ = pool_.lineage(startup_key(), terms, login);
  // Terms that weren't known before the login may have changed since.
  if (lineage_->born < start && !terms.identity.empty()) link.lineage = lineage_;
  co_return link;
}

}  // namespace trias::proxy
