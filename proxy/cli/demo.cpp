#include "proxy/cli/demo.hpp"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "crypto/primitives.hpp"
#include "policy/sql/quote.hpp"
#include "proxy/admin/client.hpp"
#include "proxy/cli/key_commands.hpp"
#include "proxy/cli/login.hpp"
#include "proxy/cli/master_secret.hpp"
#include "proxy/cli/output.hpp"
#include "proxy/cli/server.hpp"
#include "proxy/control/private_file.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

constexpr int format_version = 1;
constexpr const char* staff_sql =
#include "configs/examples/staff.sql.inc"
    ;
constexpr const char* staff_policy =
#include "configs/examples/staff.yaml.inc"
    ;

struct Person {
  const char* name;
  const char* sees;
};

constexpr std::array<Person, 4> people{{
    {"chairman", "all five rows, with the real salary and family"},
    {"hr_manager", "two rows, with salary and family masked"},
    {"chengdu_manager", "Chengdu's two rows, masked too"},
    {"spiderman", "his own row, and no salary or family column at all"},
}};

std::string url_for(const Settings& settings, std::string_view name, std::string_view password) {
  return fmt::format("postgresql://{}:{}@{}/{}", name, password, settings.sql.display(), default_database);
}

// Through the SQL port, as any client would.
void run_as(const Administrator& administrator, const Settings& settings, const std::string& script) {
  const std::string port = std::to_string(settings.sql.port);
  const std::string database(default_database);
  const std::array<const char*, 7> keys{"hostaddr", "port", "dbname", "user", "password", "sslmode", nullptr};
  const std::array<const char*, 7> values{
      settings.sql.address.c_str(),   port.c_str(), database.c_str(), administrator.name.c_str(),
      administrator.password.c_str(), "disable",    nullptr};
  const std::unique_ptr<PGconn, decltype(&PQfinish)> connection(
      PQconnectdbParams(keys.data(), values.data(), 0), PQfinish);
  if (PQstatus(connection.get()) == CONNECTION_OK) {
    const std::unique_ptr<PGresult, decltype(&PQclear)> result(PQexec(connection.get(), script.c_str()),
                                                               PQclear);
    if (PQresultStatus(result.get()) == PGRES_COMMAND_OK) return;
  }
  throw std::runtime_error(fmt::format("can't load the example: {}", PQerrorMessage(connection.get())));
}

// Returns each person's password.
json::object load_example(const ServerFolder& folder, const Settings& settings, const FirstSecrets& first) {
  const HttpEndpoint server = endpoint_of(folder);
  const AdminClient security{server, first.security.name, first.security.password};
  json::object passwords;
  for (const Person& person : people) {
    const AdminClient holder{server, person.name, generate_password()};
    run_as(first.data, settings,
           fmt::format("CREATE USER {} PASSWORD {}", person.name, policy::quote_literal(holder.password)));
    const json::object invitation = security.post("/v1/accounts/invite", {{"name", person.name}});
    const std::string password = generate_password();
    holder.post("/v1/account/claim", {{"code", invitation.at("code")}, {"password", password}});
    passwords[person.name] = password;
  }
  run_as(first.data, settings, staff_sql);
  security.post("/v1/policy/apply", {{"policy", staff_policy}, {"file", "staff.yaml"}});
  await_conversion(security);
  return passwords;
}

json::object read_passwords(const ServerFolder& folder) {
  try {
    const json::value saved = json::parse(read_file(folder.demo()));
    if (saved.at("version") == format_version) return saved.at("passwords").as_object();
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("can't read {}: {}", folder.demo().string(), error.what()));
  }
  throw std::runtime_error(fmt::format("{} is not of version {}", folder.demo().string(), format_version));
}

std::string things_to_try(const ServerFolder& folder, const Settings& settings,
                          const json::object& passwords) {
  std::string text = "Trias is serving the staff example. Paste these into another terminal:\n";
  for (const Person& person : people) {
    text += fmt::format("\n  # {} sees {}\n  psql {} -c 'SELECT * FROM staff'\n", person.name, person.sees,
                        shell_word(url_for(settings, person.name, passwords.at(person.name).as_string())));
  }
  return text + fmt::format(
                    "\n  # the policy that decides this\n  {0} policy show --dir {1} -U security_admin\n"
                    "\n  # who has read what\n  {0} audit search object=staff --dir {1} -U audit_admin\n\n"
                    "Ctrl-C stops the server.\n",
                    shell_word(fs::read_symlink("/proc/self/exe").string()),
                    shell_word(fs::absolute(folder.path).string()));
}

void serve_again(const ServerFolder& folder, const DemoOptions& options, const StopSignals& signals) {
  Settings settings = folder.read_settings();
  settings.master_key = with_secret(settings.master_key, SecretUse::existing);
  if (options.ports.applied_to(settings).text() != settings.text()) {
    throw std::runtime_error("this demo has other ports: change them in " + folder.settings_file().string());
  }
  const json::object passwords = read_passwords(folder);
  const auto lock = folder.lock();
  check_ports_are_free(settings.sql, settings.admin);
  const Server server(folder, settings, signals);
  print(things_to_try(folder, settings, passwords));
  signals.wait();
}

void serve_new(const ServerFolder& folder, const DemoOptions& options, const StopSignals& signals) {
  const Settings settings = options.ports.applied_to({});
  const FirstSecrets first = FirstSecrets::choose();
  NewFolder made(folder);
  check_ports_are_free(settings.sql, settings.admin);
  initialize(folder, settings, first, signals);
  const Server server(folder, settings, signals);
  const json::object passwords = load_example(folder, settings, first);
  create_private_file(
      folder.demo(),
      json::serialize(json::object{{"version", format_version}, {"passwords", passwords}}) + "\n");
  print(first.describe() + "\n" + things_to_try(folder, settings, passwords));
  if (!options.folder.empty()) made.keep();
  signals.wait();
}

}  // namespace

void demo(const DemoOptions& options) {
  const StopSignals signals;
  const ServerFolder folder{options.folder.empty()
                                ? fs::temp_directory_path() /
                                      ("trias-demo-" + crypto::to_hex(crypto::random_bytes(8)))
                                : options.folder};
  (fs::exists(folder.demo()) ? serve_again : serve_new)(folder, options, signals);
}

}  // namespace trias::proxy
