// Reads the command line. The commands themselves are in the files beside this one.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <csignal>
#include <iostream>

#include "proxy/cli/audit_commands.hpp"
#include "proxy/cli/audit_rule_commands.hpp"
#include "proxy/cli/commands.hpp"
#include "proxy/cli/demo.hpp"
#include "proxy/cli/init.hpp"
#include "proxy/cli/key_commands.hpp"
#include "proxy/cli/master_secret.hpp"
#include "proxy/cli/operation_commands.hpp"
#include "proxy/cli/reference.hpp"
#include "proxy/cli/server.hpp"
#include "proxy/cli/upstream_commands.hpp"

namespace trias::proxy {
namespace {

// Only one command runs, so all share these.
struct Arguments {
  std::string folder;
  PortOptions ports;
  std::optional<std::string> upstream;
  MasterChoice master;
  LoginOptions login;
  std::string file;
  std::string script;
  std::string name;
  std::string code;
  std::string database{default_database};
  ReviewOptions review;
  VerifyOptions verify;
  UpstreamOptions adoption;
  Format format = Format::table;
  bool administrator = false;
  bool without_data = false;
};

CLI::Validator not_empty() {
  return {[](const std::string& text) { return text.empty() ? "must not be empty" : ""; }, ""};
}

// For options that describe tablet storage, which the bundled engine doesn't have.
void add_fixed_option(CLI::App& command, const std::string& name, const std::string& only_value) {
  const auto check = [only_value](const std::string& value) {
    return value == only_value ? "" : "this version has no tablets or datanodes, so it must be " + only_value;
  };
  command.add_option(name)->description("Only " + only_value + " in this version")->check(check);
}

void add_ports(CLI::App& command, Arguments& arguments) {
  const auto range = CLI::Range(1, 65'535);
  command.add_option("--port", arguments.ports.sql, "For SQL clients (6543)")->check(range);
  command.add_option("--admin-port", arguments.ports.admin, "For the admin API (6580)")->check(range);
}

// Returns the option that names the provider.
CLI::Option* add_master_options(CLI::App& command, const std::string& provider_option, MasterChoice& choice) {
  const std::string heading = "Master key";
  CLI::Option* chooser =
      command.add_option(provider_option, choice.provider, "file, passphrase, vault or pkcs11")
          ->group(heading)
          ->check(not_empty());
  for (const MasterProvider& provider : master_providers()) {
    for (const MasterOption& option : provider.options) {
      std::string flag = "--" + option.name;
      std::replace(flag.begin(), flag.end(), '_', '-');
      const auto set = [&choice, &option](const std::string& value) { choice.options[option.name] = value; };
      command.add_option_function<std::string>(flag, set, std::string(option.help))
          ->default_str(std::string(option.fallback))
          ->group(heading);
    }
  }
  return chooser;
}

Settings settings_from(const Arguments& arguments) {
  Settings settings = arguments.ports.applied_to({});
  if (arguments.upstream) settings.upstream = EngineAddress::from_url(*arguments.upstream);
  settings.master_key = with_secret(arguments.master.settings(), SecretUse::first);
  return settings;
}

void add_server_commands(CLI::App& app, Arguments& arguments) {
  CLI::App* command = app.add_subcommand("init", "Make a server's folder, keys and three administrators");
  command->add_option("DIR", arguments.folder, "A new or empty folder")->required()->check(not_empty());
  add_ports(*command, arguments);
  command->add_option("--upstream", arguments.upstream, "Govern this PostgreSQL, as the URL's role");
  add_master_options(*command, "--master-key", arguments.master);
  add_fixed_option(*command, "--datanodes", "0");
  add_fixed_option(*command, "--replicas", "1");
  add_fixed_option(*command, "--default-storage", "heap");
  command->callback([&] { init({arguments.folder}, settings_from(arguments)); });

  command = app.add_subcommand("serve", "Run the server until Ctrl-C or SIGTERM; SIGHUP reloads");
  command->add_option("DIR", arguments.folder, "The folder that init made")->required()->check(not_empty());
  command->callback([&] { serve({arguments.folder}); });

  command = app.add_subcommand("demo", "Serve the staff example, and print what to try");
  command->add_option("DIR", arguments.folder, "Where to keep it; by default it is removed at exit");
  add_ports(*command, arguments);
  command->callback([&] { demo({arguments.folder, arguments.ports}); });
}

CLI::App& add_admin_command(CLI::App& group, const std::string& name, const std::string& description,
                            LoginOptions& login) {
  CLI::App& command = *group.add_subcommand(name, description);
  CLI::Option* folder = command.add_option("--dir", login.folder, "The server's folder");
  CLI::Option* url =
      command.add_option("--server", login.url, "Or its URL, as https://HOST:6580")->excludes(folder);
  command.add_option("--ca-file", login.ca_file, "The certificate to trust for --server")->needs(url);
  command.add_option("-U,--user", login.user, "Who to log in as, with TRIAS_PASSWORD or a prompt")
      ->required();
  return command;
}

CLI::App& add_offline_command(CLI::App& group, const std::string& name, const std::string& description) {
  CLI::App& command = *group.add_subcommand(name, description);
  // Taken and ignored, so that a script can give every command the same options.
  for (const char* option : {"--dir", "--server", "--ca-file", "-U,--user"})
    command.add_option(option)->group("");
  return command;
}

void add_format(CLI::App& command, Format& format) {
  static const std::map<std::string, Format> formats{
      {"table", Format::table}, {"json", Format::json}, {"csv", Format::csv}};
  const auto choose = [&format](const std::string& name) { format = formats.at(name); };
  command.add_option_function<std::string>("--format", choose, "json is an object a line")
      ->check(CLI::IsMember(formats));
}

void add_policy_commands(CLI::App& app, Arguments& arguments) {
  LoginOptions& login = arguments.login;
  CLI::App& group =
      *app.add_subcommand("policy", "Labels, clearances, masks and approvals")->require_subcommand(1);

  CLI::App& check = add_offline_command(group, "check", "Check a policy file, with no server");
  check.add_option("FILE", arguments.file, "The policy")->required();
  check.callback([&] { policy_check(arguments.file); });

  CLI::App& plan =
      add_admin_command(group, "plan", "Show what a policy would change, and what needs approval", login);
  plan.add_option("FILE", arguments.file, "The policy; with --sql, by default the one in force");
  plan.add_option("--sql", arguments.script, "A script whose statements to list for approval");
  add_format(plan, arguments.format);
  plan.callback([&] { policy_plan(login, arguments.file, arguments.script, arguments.format); });

  CLI::App& apply = add_admin_command(group, "apply", "Put a policy in force, all or nothing", login);
  apply.add_option("FILE", arguments.file, "The policy")->required();
  apply.callback([&] { policy_apply(login, arguments.file); });

  add_admin_command(group, "show", "Print the policy in force", login).callback([&] { policy_show(login); });
}

void add_account_commands(CLI::App& app, Arguments& arguments) {
  LoginOptions& login = arguments.login;
  CLI::App& group =
      *app.add_subcommand("account", "Claims, passwords and administrators")->require_subcommand(1);

  CLI::App& list = add_admin_command(group, "list", "List the accounts", login);
  add_format(list, arguments.format);
  list.callback([&] { account_list(login, arguments.format); });

  CLI::App& invite =
      add_admin_command(group, "invite", "Print a one-time code that claims an account", login);
  invite.add_option("NAME", arguments.name, "The account, spelt as it logs in")->required();
  invite.add_flag("--admin", arguments.administrator, "Its holder joins your own administrator's role");
  invite.callback([&] { account_invite(login, arguments.name, arguments.administrator); });

  CLI::App& claim =
      add_admin_command(group, "claim", "Claim your account, with TRIAS_NEW_PASSWORD or a prompt", login);
  claim.add_option("CODE", arguments.code, "From account invite")->required();
  claim.callback([&] { account_claim(login, arguments.code); });

  CLI::App& dismiss =
      add_admin_command(group, "dismiss", "Remove a member of your role, or withdraw an invitation", login);
  dismiss.add_option("NAME", arguments.name, "The account, spelt as it logs in")->required();
  dismiss.callback([&] { account_dismiss(login, arguments.name); });

  add_admin_command(group, "password", "Change your password, to TRIAS_NEW_PASSWORD or at a prompt", login)
      .callback([&] { account_password(login); });
}

void add_key_commands(CLI::App& app, Arguments& arguments) {
  LoginOptions& login = arguments.login;
  CLI::App& group = *app.add_subcommand("keys", "Column keys and the master key")->require_subcommand(1);

  CLI::App& list = add_admin_command(group, "list", "List every version of every column key", login);
  add_format(list, arguments.format);
  list.callback([&] { keys_list(login, arguments.format); });

  CLI::App& rotate = add_admin_command(
      group, "rotate", "Replace a key, and wait until what it protects is sealed again", login);
  CLI::Option* master =
      rotate.add_flag("--master")->description("The master key, by default from the same provider");
  rotate.add_option("NAME", arguments.name, "A column key; by default, all of them")->excludes(master);
  add_master_options(rotate, "--to", arguments.master)->needs(master);
  rotate.remove_option(rotate.get_option("--key-file"));  // a key file is moved on the host
  rotate.callback([&, master] {
    master->count() > 0 ? keys_rotate_master(login, arguments.master) : keys_rotate(login, arguments.name);
  });
}

CLI::App& add_joint_command(CLI::App& app, const std::string& name, const std::string& description,
                            Arguments& arguments) {
  UpstreamOptions& options = arguments.adoption;
  CLI::App& command = add_admin_command(app, name, description, arguments.login);
  CLI::Option* plan = command.add_flag("--plan", options.plans, "Only show what it would change");
  CLI::Option* agree =
      command.add_flag("--agree", options.agrees, "Let another administrator run it within 24 hours")
          ->excludes(plan);
  command.add_flag("--withdraw", options.withdraws, "Take back all that your role has agreed to")
      ->excludes(plan)
      ->excludes(agree);
  add_format(command, arguments.format);
  return command;
}

void add_upstream_commands(CLI::App& app, Arguments& arguments) {
  UpstreamOptions& options = arguments.adoption;
  CLI::App& adopt = add_joint_command(
      app, "adopt", "Make accounts of an upstream's roles, and give its tables to data_admin", arguments);
  adopt.add_option("--database", options.database, "By default the server's own")->check(not_empty());
  adopt.add_option("--role", options.roles, "Only these roles, spelt as they log in")->check(not_empty());
  adopt.add_option("--schema", options.schemas, "Only these schemas, as in SQL")->check(not_empty());
  adopt.add_option("--table", options.tables, "Only these tables, as in SQL")->check(not_empty());
  adopt.callback([&] { adopt_command(arguments.login, options, arguments.format); });

  CLI::App& release =
      add_joint_command(app, "release", "Decrypt a database, and take Trias out of it", arguments);
  CLI::Option* database =
      release.add_option("DATABASE", options.database, "The database")->check(not_empty());
  CLI::Option* all =
      release.add_flag("--all")->description("Or every database, and the roles too")->excludes(database);
  release.callback([&, database, all] {
    if (database->count() + all->count() == 0 && !options.withdraws)
      throw CLI::RequiredError("DATABASE or --all");
    release_command(arguments.login, options, arguments.format);
  });

  CLI::App& doctor = add_admin_command(
      app, "doctor", "Find ways around Trias, and drift in what it installed", arguments.login);
  doctor.add_flag("--repair", options.repairs, "First put back what has drifted");
  add_format(doctor, arguments.format);
  doctor.callback([&] { doctor_command(arguments.login, options, arguments.format); });
}

CLI::App& add_review_command(CLI::App& group, const std::string& name, const std::string& description,
                             Arguments& arguments) {
  CLI::App& command = add_admin_command(group, name, description, arguments.login);
  command.add_option("QUERY", arguments.review.query,
                     "Such as: user=ada outcome=denied object=staff since=2h");
  return command;
}

void add_review_commands(CLI::App& group, Arguments& arguments) {
  LoginOptions& login = arguments.login;
  ReviewOptions& review = arguments.review;
  const auto count = CLI::Range(std::int64_t{0}, INT64_MAX).description("");

  CLI::App& search =
      add_review_command(group, "search", "List the records that match, oldest first", arguments);
  search.add_option("--limit", review.limit, "No more than this many")->check(count);
  add_format(search, arguments.format);
  search.callback([&] { audit_search(login, review, arguments.format); });

  CLI::App& tail = add_review_command(group, "tail", "List the newest records that match", arguments);
  tail.add_option("-n,--lines,--limit", review.limit, "How many (20)")->check(count);
  tail.add_flag("-f,--follow", review.follow, "Go on listing new ones, until Ctrl-C");
  add_format(tail, arguments.format);
  tail.callback([&] { audit_tail(login, review, arguments.format); });

  CLI::App& report =
      add_review_command(group, "report", "Sum up reads, writes, refusals and administration", arguments);
  add_format(report, arguments.format);
  report.callback([&] { audit_report(login, review, arguments.format); });

  CLI::App& exporting =
      add_review_command(group, "export", "Print the records that match, for another system", arguments);
  exporting.add_option("--format", review.export_format, "jsonl, the default, is signed")
      ->check(CLI::IsMember({"jsonl", "json", "csv", "syslog"}));
  exporting.callback([&] { audit_export(login, review); });
}

void add_rule_commands(CLI::App& audit, Arguments& arguments) {
  LoginOptions& login = arguments.login;
  CLI::App& group =
      *audit.add_subcommand("rules", "What is recorded beyond what always is")->require_subcommand(1);

  CLI::App& check = add_offline_command(group, "check", "Check a file of rules, with no server");
  check.add_option("FILE", arguments.file, "The rules")->required();
  check.add_option("--database", arguments.database, "The server's default database (trias)");
  check.callback([&] { audit_rules_check(arguments.file, arguments.database); });

  CLI::App& apply = add_admin_command(group, "apply", "Replace every rule, all or nothing", login);
  apply.add_option("FILE", arguments.file, "The rules")->required();
  apply.callback([&] { audit_rules_apply(login, arguments.file); });

  add_admin_command(group, "show", "Print the rules in force", login).callback([&] {
    audit_rules_show(login);
  });

  CLI::App& open = add_admin_command(audit, "open", "Print a record's sealed values, once approved", login);
  open.add_option("SEQ", arguments.name, "The record's number")->required();
  open.callback([&] { audit_open(login, arguments.name); });
}

void add_audit_commands(CLI::App& app, Arguments& arguments) {
  LoginOptions& login = arguments.login;
  CLI::App& group = *app.add_subcommand("audit", "The audit log and its rules")->require_subcommand(1);
  add_review_commands(group, arguments);
  add_rule_commands(group, arguments);

  CLI::App& verify =
      add_admin_command(group, "verify", "Check that nothing was altered, removed or cut", login);
  verify.get_option("--user")->required(false);
  verify
      .add_option("FILE", arguments.verify.file, "An export or a folder of segments, to check with no server")
      ->check(not_empty());
  verify.add_option("--public-key", arguments.verify.public_key, "From `audit key`, or a file that holds it")
      ->check(not_empty());
  verify
      .add_option("--checkpoint", arguments.verify.checkpoint,
                  "A file from `audit checkpoint`, which the log must contain")
      ->check(not_empty());
  add_format(verify, arguments.format);
  verify.callback([&] { audit_verify(login, arguments.verify, arguments.format); });

  add_admin_command(group, "checkpoint", "Print a signed checkpoint, to keep off the host", login)
      .callback([&] { audit_checkpoint(login); });

  CLI::App& key = add_admin_command(group, "key", "Print the public key that verifies the log", login);
  key.get_option("--user")->required(false);
  key.callback([&] { audit_key(login); });
}

void add_operation_commands(CLI::App& app, Arguments& arguments) {
  LoginOptions& login = arguments.login;
  CLI::App& group = *app.add_subcommand("cluster", "The engine's nodes")->require_subcommand(1);
  CLI::App& status = add_admin_command(group, "status", "List the nodes, and whether each is up", login);
  add_format(status, arguments.format);
  status.callback([&] { cluster_status(login, arguments.format); });
}

void add_backup_commands(CLI::App& app, Arguments& arguments) {
  CLI::App* command =
      &add_admin_command(app, "backup", "Write a backup that only the recovery key opens", arguments.login);
  command->add_option("FILE", arguments.file, "A new file, or an earlier backup")
      ->required()
      ->check(not_empty());
  command->add_flag("--without-data", arguments.without_data, "With an upstream: all but its tables");
  command->callback([&] { backup(arguments.login, arguments.file, arguments.without_data); });

  command = app.add_subcommand("restore", "Make a server's folder from a backup, with TRIAS_RECOVERY_KEY");
  command->add_option("FILE", arguments.file, "The backup")->required()->check(not_empty());
  command->add_option("DIR", arguments.folder, "A new or empty folder")->required()->check(not_empty());
  add_ports(*command, arguments);
  command->get_option("--port")->description("For SQL clients, in place of the backup's");
  command->get_option("--admin-port")->description("For the admin API, in place of the backup's");
  command->callback([&] { restore(arguments.file, {arguments.folder}, arguments.ports); });

  command = app.add_subcommand("recover", "Reset an administrator's password, with TRIAS_RECOVERY_KEY");
  command->add_option("DIR", arguments.folder, "A stopped server's folder")->required()->check(not_empty());
  command->add_option("-U,--user", arguments.name, "Who gets TRIAS_NEW_PASSWORD, or else a generated one");
  command->callback([&] { recover({arguments.folder}, arguments.name); });
}

// For the installation, so --help doesn't list it.
void add_generate_command(CLI::App& app, Arguments& arguments) {
  CLI::App* command = app.add_subcommand("generate", "Print the man page, or bash's completion")->group("");
  command->add_option("WHAT", arguments.name)->required()->check(CLI::IsMember({"man", "completion"}));
  command->callback([&] { print(arguments.name == "man" ? man_page(app) : bash_completion(app)); });
}

int run(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Trias: PostgreSQL under three administrators, with row labels, masks and an audit log.",
               "trias");
  app.set_version_flag("--version", "trias " TRIAS_VERSION);
  app.require_subcommand(1);
  add_server_commands(app, arguments);
  add_policy_commands(app, arguments);
  add_account_commands(app, arguments);
  add_key_commands(app, arguments);
  add_audit_commands(app, arguments);
  add_upstream_commands(app, arguments);
  add_operation_commands(app, arguments);
  add_backup_commands(app, arguments);
  add_generate_command(app, arguments);
  try {
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
}

}  // namespace
}  // namespace trias::proxy

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return trias::proxy::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "trias: " << trias::proxy::visible_lines(error.what(), "") << '\n';
    return 1;
  }
}
