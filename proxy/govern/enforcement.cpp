#include "proxy/govern/enforcement.hpp"

#include <fmt/core.h>

#include "policy/install/stored_labels.hpp"
#include "policy/install/withheld_statistics.hpp"
#include "policy/refusal.hpp"
#include "policy/rewrite/masks.hpp"
#include "proxy/govern/citus.hpp"
#include "proxy/govern/upstream.hpp"
#include "proxy/login/standing.hpp"

namespace trias::proxy {
namespace {

void add_schemas(ControlConnection& connection) {
  check_engine(connection);
  const auto found = connection.run(
      "SELECT count(*), count(*) FILTER (WHERE rolsuper OR rolname = current_user) "
      "FROM pg_namespace JOIN pg_roles r ON r.oid = nspowner WHERE nspname IN ('trias', 'trias_private')")[0];
  if (found[0] == "0") {
    connection.run(std::string(policy::schema_script()));
  } else if (found[1] != "2") {
    throw EngineError("42P06",
                      "the database has a schema trias or trias_private that Trias didn't make: rename it");
  }
  const std::string format = connection.run("SELECT format FROM trias_private.state").at(0).at(0);
  if (format != std::to_string(policy::engine_format)) {
    throw EngineError(
        "0A000",
        fmt::format("Trias's schemas in the database have format {}, which needs a newer release", format));
  }
}

}  // namespace

Enforcement::Enforcement(ControlConnection& connection, const Secrets& secrets)
    : connection_(connection), secrets_(secrets) {
  // Of two that find the schemas missing, the second must wait for the first.
  connection_.run(
      "BEGIN; SET LOCAL lock_timeout = '10s'; SET LOCAL jit = off; "
      "SELECT pg_advisory_xact_lock(500135584114) WHERE to_regnamespace('trias_private') IS NULL");
  begin_on_citus(connection_);
  add_schemas(connection_);
  check_shards(connection_);
  connection_.run(
      policy::key_script("run", secrets.key_for("run")) +
      policy::key_script("pseudonym", secrets.key_for("pseudonym")).append(policy::test_order_script()));
}

void Enforcement::lock_schema() { connection_.run(std::string(policy::schema_lock_script())); }

std::int64_t Enforcement::installed_version() {
  return std::stoll(connection_.run("SELECT policy_version FROM trias_private.state").at(0).at(0));
}

std::shared_ptr<const policy::Catalog> Enforcement::describe(const policy::Binding& binding) {
  const auto rules = policy::rules_for(*binding.policy, binding.database, binding.is_default);
  if (!rules.empty() && connection_.run("SHOW server_encoding").at(0).at(0) != "UTF8") {
    throw EngineError("0A000", fmt::format("database {} can't be protected, since its encoding is not UTF8",
                                           binding.database));
  }
  return policy::bind_catalog(binding, connection_.run(policy::describe_query(rules)).at(0).at(0));
}

void Enforcement::check_labels(const policy::Relation& table, const policy::LabelScheme& scheme) {
  if (const std::string probe = policy::label_stability_script(table); !probe.empty()) connection_.run(probe);
  const policy::LabelWork work =
      review_labels(table, scheme, connection_.run(labels_query(table)).at(0).at(0));
  relabel_ += work.relabel;
  enrol_ += work.enrol;
}

std::vector<policy::Problem> Enforcement::check_data(const policy::Catalog& catalog) {
  std::vector<policy::Problem> problems;
  const auto attempt = [&](policy::Place place, const std::string& what, bool may_hold_values,
                           const auto& check) {
    connection_.run("SAVEPOINT attempt");
    try {
      check();
      connection_.run("RELEASE attempt");
    } catch (const policy::Refusal& refusal) {
      problems.push_back({place, refusal.what(), refusal.hint});
    } catch (const EngineError& error) {
      const bool is_wording = error.sqlstate.starts_with("42");
      if (!is_wording && !error.sqlstate.starts_with("22")) throw;
      connection_.run("ROLLBACK TO attempt");
      problems.push_back(
          {place, fmt::format("{}: {}", what,
                              is_wording || !may_hold_values ? error.what() : "SQLSTATE " + error.sqlstate)});
    }
  };
  for (const auto& [oid, entry] : catalog.by_oid) {
    const policy::Relation& table = *entry;
    if (table.rule == nullptr) continue;
    if (std::string fix = missing_ownership(connection_, table.oid); !fix.empty()) {
      problems.push_back({table.rule->place,
                          fmt::format("the control role can't act as the owner of {}", table.display()),
                          fmt::format("Hand the table to data_admin, or run this on the engine: {}", fix)});
      continue;
    }
    for (const policy::Column& column : table.columns) {
      if (column.rule == nullptr || !column.rule->mask ||
          column.rule->mask->kind != policy::Mask::Kind::value)
        continue;
      attempt(column.rule->mask->place, "the mask's value doesn't fit the column", false,
              [&] { connection_.run("SELECT " + seen_value_sql(policy::Sight::masked, column, {})); });
    }
    if (!table.labelled) continue;
    attempt(table.rule->rows->place, "the labels of " + table.display() + " can't be worked out", true,
            [&] { check_labels(table, catalog.policy->labels); });
  }
  return problems;
}

void Enforcement::install(const policy::Catalog& catalog, std::int64_t version, policy::Install scope,
                          bool relabels) {
  if (relabels) connection_.run(relabel_);
  connection_.run("DELETE FROM trias_private.bindings WHERE relid NOT IN (SELECT oid FROM pg_class);" +
                  clearances_script(*catalog.policy, version) + install_tables(catalog, scope).script +
                  statistics_script(catalog) + enrol_);
}

void Enforcement::set_claims(const Store& store, const policy::Policy& in_force) {
  std::map<std::string, std::uint32_t> holders;
  policy::NameSet names;
  for (const Account& stored : store.accounts()) {
    const Account account = standing_under(in_force, stored);
    names.insert(account.name);
    if (account.claimed && account.role == policy::AdminRole::none) holders[account.name] = account.role_oid;
  }
  connection_.run(policy::claims_script(holders));
  give_citus_passwords(connection_, secrets_, names);
  update_workers(connection_);
}

void Enforcement::commit() { connection_.run("COMMIT"); }

}  // namespace trias::proxy
