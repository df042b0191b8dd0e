#include "proxy/cli/init.hpp"
#include "proxy/backup/recovery_key.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdlib>

#include "audit/log.hpp"
#include "crypto/primitives.hpp"
#include "crypto/signature.hpp"
#include "policy/install/roles.hpp"
#include "policy/refusal.hpp"
#include "policy/sql/quote.hpp"
#include "proxy/cli/certificate.hpp"
#include "proxy/cli/output.hpp"
#include "proxy/cli/server.hpp"
#include "proxy/control/authenticator.hpp"
#include "proxy/control/private_file.hpp"
#include "proxy/engine/control_connection.hpp"
#include "proxy/govern/citus.hpp"
#include "proxy/govern/upstream.hpp"
#include "proxy/keys/custody.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;
using policy::AdminRole;
using policy::quote_literal;
using policy::quote_name;

constexpr std::size_t password_bytes = 12;
constexpr std::size_t recovery_key_bytes = 32;

Administrator choose_password(Administrator administrator) {
  const char* given = std::getenv(administrator.password_variable.c_str());
  administrator.generated = given == nullptr;
  administrator.password = administrator.generated ? generate_password() : given;
  try {
    verifier_for_new_password(administrator.password);
  } catch (const policy::Refusal& refusal) {
    throw std::runtime_error(fmt::format("{}: {}", administrator.password_variable, refusal.what()));
  }
  return administrator;
}

std::array<const Administrator*, 3> administrators(const FirstSecrets& first) {
  return {&first.data, &first.security, &first.audit};
}

void write_keys(const ServerFolder& folder, const FirstSecrets& first) {
  for (const fs::path& inner : {folder.keys(), folder.tls()}) fs::create_directory(inner, folder.path);
  Secrets::create(folder.root_key());
  RecoveryCheck::create(folder.recovery_check(), first.recovery_key);
  const Certificate certificate = make_certificate();
  create_private_file(folder.certificate(), certificate.certificate_pem);
  create_private_file(folder.private_key(), certificate.private_key_pem);
}

void create_administrator(ControlConnection& engine, Store& store, const Secrets& secrets,
                          const Administrator& administrator) {
  const std::string& name = administrator.name;
  const std::string find_role = "SELECT oid FROM pg_roles WHERE rolname = $1";
  if (!engine.query(find_role, {name}).empty()) {
    throw std::runtime_error(fmt::format(
        "the upstream already has a role {}: if no other Trias uses it, drop or rename it, and try again",
        name));
  }
  engine.run(fmt::format("CREATE ROLE {} LOGIN {} PASSWORD {}", quote_name(name),
                         administrator.role == AdminRole::data ? "CREATEDB" : "NOCREATEDB",
                         quote_literal(secrets.engine_verifier(name))));
  engine.run(policy::join_role_script(name));
  give_citus_passwords(engine, secrets, {name});
  store.put_account(
      {.name = name,
       .role_oid = static_cast<std::uint32_t>(std::stoul(engine.query(find_role, {name}).at(0).at(0))),
       .verifier = verifier_for_new_password(administrator.password),
       .role = administrator.role,
       .claimed = true});
}

void create_administrators(ControlConnection& engine, const ServerFolder& folder, const Secrets& secrets,
                           const FirstSecrets& first) {
  Store::create(folder.store());
  Store store(folder.store());
  std::string names;
  for (const Administrator* administrator : administrators(first)) {
    create_administrator(engine, store, secrets, *administrator);
    names += administrator->name + '\0';
  }
  audit::Log log(folder.audit(), audit_seed(secrets), audit::Start::create);
  log.record({.client = "host", .action = "init", .objects = names, .statement = "trias init"},
             {.outcome = audit::Outcome::ok});
  create_private_file(folder.audit_key(), crypto::to_base64(log.signing_key().public_key()) + "\n");
}

void set_up_bundled(const ServerFolder& folder, const Settings& settings, const FirstSecrets& first,
                    const StopSignals& signals) {
  const Secrets secrets(folder.root_key());
  BundledEngine::create(folder, secrets);
  const BundledEngine bundled(folder, settings.limits, secrets, signals);
  ControlConnection engine(bundled.address(), "postgres");
  create_administrators(engine, folder, secrets, first);
  engine.run(
      fmt::format("CREATE DATABASE {} OWNER {}", quote_name(default_database), quote_name(first.data.name)));
  signals.throw_if_received();
  create_private_file(folder.settings_file(), settings.text());
}

// Whether anyone has made something in it, other than by adding an extension.
bool is_in_use(ControlConnection& database) {
  return !database
              .run(
                  "SELECT FROM pg_depend d JOIN pg_namespace n "
                  "ON refclassid = n.tableoid AND refobjid = n.oid "
                  "WHERE objid >= 16384 AND nspname !~ '^pg_' AND classid <> 'pg_extension'::regclass "
                  "AND NOT EXISTS (SELECT FROM pg_depend e WHERE (e.classid, e.objid) = (d.classid, d.objid) "
                  "AND e.deptype = 'e') LIMIT 1")
              .empty();
}

void give_database(ControlConnection& engine, const std::string& database, const std::string& administrator) {
  const std::string grantee = quote_name(administrator) + " WITH GRANT OPTION";
  engine.run(fmt::format("GRANT ALL ON DATABASE {} TO {}", quote_name(database), grantee));
  // Before PostgreSQL 15 it is the first superuser's, and open to all.
  if (!engine
           .run("SELECT FROM pg_namespace WHERE nspname = 'public' "
                "AND has_schema_privilege(oid, 'CREATE WITH GRANT OPTION')")
           .empty())
    engine.run("GRANT ALL ON SCHEMA public TO " + grantee);
}

// The commit comes last, because it alone can't be undone by removing the folder.
void set_up_upstream(const ServerFolder& folder, const Settings& settings, const FirstSecrets& first,
                     const StopSignals& signals) {
  const EngineAddress& upstream = settings.upstream.value();
  check_upstream(upstream);
  create_private_file(folder.upstream_password(), upstream.password + "\n");
  ControlConnection engine(upstream, upstream.database);
  engine.run("BEGIN");
  create_administrators(engine, folder, Secrets(folder.root_key()), first);
  if (!is_in_use(engine)) give_database(engine, upstream.database, first.data.name);
  signals.throw_if_received();
  create_private_file(folder.settings_file(), settings.text());
  engine.run("COMMIT");
}

std::string what_to_keep(const ServerFolder& folder, const MasterSettings& master) {
  const MasterProvider& provider = master.about();
  if (provider.secret_variable != nullptr) {
    return fmt::format("Each start needs the {0}: in {1}, in a file named by {1}_FILE, or at a prompt.",
                       provider.secret_name, provider.secret_variable);
  }
  return fmt::format("Back up the master key, {}: encrypted data is lost without it.",
                     master.key_file(folder.path).string());
}

}  // namespace

Settings PortOptions::applied_to(Settings settings) const {
  settings.sql.port = sql.value_or(settings.sql.port);
  settings.admin.port = admin.value_or(settings.admin.port);
  if (settings.sql.port == settings.admin.port)
    throw std::runtime_error("--port and --admin-port must differ");
  return settings;
}

std::string generate_password() { return crypto::to_hex(crypto::random_bytes(password_bytes)); }

FirstSecrets FirstSecrets::choose() {
  return {choose_password({"data_admin", AdminRole::data, "TRIAS_DATA_ADMIN_PASSWORD"}),
          choose_password({"security_admin", AdminRole::security, "TRIAS_SECURITY_ADMIN_PASSWORD"}),
          choose_password({"audit_admin", AdminRole::audit, "TRIAS_AUDIT_ADMIN_PASSWORD"}),
          crypto::to_hex(crypto::random_bytes(recovery_key_bytes))};
}

std::string FirstSecrets::describe() const {
  std::string text = "The administrators' passwords and the recovery key, shown only this once:\n";
  for (const Administrator* administrator : administrators(*this)) {
    text += fmt::format("  {:<16}{}\n", administrator->name,
                        administrator->generated ? administrator->password
                                                 : "(from " + administrator->password_variable + ")");
  }
  return text + fmt::format("  {:<16}{}\n", "recovery key", recovery_key);
}

void initialize(const ServerFolder& folder, const Settings& settings, const FirstSecrets& first,
                const StopSignals& signals) {
  write_keys(folder, first);
  KeyCustody::create(folder.path, settings.master_key);
  try {
    (settings.upstream ? set_up_upstream : set_up_bundled)(folder, settings, first, signals);
  } catch (...) {
    std::error_code ignored;  // the key file may lie outside the folder
    if (settings.master_key.provider == "file")
      fs::remove(settings.master_key.key_file(folder.path), ignored);
    throw;
  }
}

void init(const ServerFolder& folder, const Settings& settings) {
  const StopSignals signals;
  const FirstSecrets first = FirstSecrets::choose();
  NewFolder made(folder);
  initialize(folder, settings, first, signals);
  print(fmt::format("{}\n{}\nStart the server with: trias serve {}\n", first.describe(),
                    what_to_keep(folder, settings.master_key), shell_word(folder.path.string())));
  made.keep();  // only now: the folder is of no use without what was printed
}

}  // namespace trias::proxy
