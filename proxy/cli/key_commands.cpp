#include "proxy/cli/key_commands.hpp"

#include <fmt/format.h>

#include <utility>

#include "proxy/cli/master_secret.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;

MasterSettings master_in(const json::object& answer) {
  const json::value& master = answer.at("master");
  MasterSettings::Options options;
  for (const auto& option : master.at("options").as_object()) {
    options.emplace(option.key(), option.value().as_string());
  }
  return MasterSettings::from(std::string(master.at("provider").as_string()), options);
}

std::string describe(const MasterSettings& master) {
  std::string text = master.provider;
  for (const auto& [name, value] : master.options) text += fmt::format(", {} {}", name, visible(value));
  return text;
}

}  // namespace

MasterSettings MasterChoice::settings() const {
  MasterSettings master = MasterSettings::from(provider.empty() ? "file" : provider, options);
  for (const MasterOption& option : master.about().options) {
    if (option.kind != MasterOption::Kind::path || !options.contains(option.name)) continue;
    master.options[option.name] = std::filesystem::absolute(options.at(option.name));
  }
  return master;
}

void keys_list(const LoginOptions& login, Format format) {
  const json::object answer = log_in(login).get("/v1/keys");
  print(
      listing(answer.at("keys").as_array(), {"name", "version", "id", "mode", "cipher", "created"}, format));
  if (format == Format::table) print(fmt::format("\nMaster key: {}\n", describe(master_in(answer))));
}

void show_conversion(const json::object& status, std::string& shown) {
  const json::string& columns = status.at("columns").as_string();
  std::string line = columns.empty() ? ""
                                     : fmt::format("Converting {}: {}%\n", visible(columns),
                                                   status.at("percent").as_int64());
  if (status.at("blocked").as_bool()) line += "Waiting for a transaction that uses the table to end.\n";
  if (line != std::exchange(shown, line)) fmt::print(stderr, "{}", line);
}

void await_conversion(const AdminClient& client) {
  for (std::string shown;;) {
    const json::object status = client.get("/v1/keys/conversion");
    if (!status.at("running").as_bool()) return;
    if (const json::string& failure = status.at("failure").as_string(); !failure.empty()) {
      throw std::runtime_error(
          fmt::format("the columns are not yet stored as the policy says, and the server keeps trying: {}",
                      visible(failure)));
    }
    show_conversion(status, shown);
  }
}

void keys_rotate(const LoginOptions& login, const std::string& name) {
  const AdminClient client = log_in(login);
  const json::array keys = client.post("/v1/keys/rotate", {{"name", name}}).at("keys").as_array();
  await_conversion(client);
  for (const json::value& key : keys)
    print(fmt::format("The key {} has a new version, and its columns are sealed under it.\n",
                      visible(key.as_string())));
  if (keys.empty()) print("No column is encrypted. For the master key, add --master.\n");
}

void keys_rotate_master(const LoginOptions& login, const MasterChoice& choice) {
  if (choice.provider.empty() && !choice.options.empty()) {
    throw std::runtime_error("name the provider that these options are for, with --to");
  }
  const AdminClient client = log_in(login);
  const MasterSettings now = master_in(client.get("/v1/keys"));
  // So that `--to file` doesn't move a key file back into the server's folder.
  const bool stays = choice.provider.empty() || (choice.provider == now.provider && choice.options.empty());
  const MasterSettings next = with_secret(stays ? now : choice.settings(), SecretUse::replacement);
  json::object options;
  for (const auto& [name, value] : next.options) options[name] = value;
  const std::string secret(next.secret.view());
  client.post("/v1/keys/master", {{"provider", next.provider}, {"options", options}, {"secret", secret}});
  const MasterProvider& provider = next.about();
  print(fmt::format("A new master key is in force: {}.\n{}\n", describe(next),
                    provider.secret_variable == nullptr
                        ? "Back up the new key file, together with keys/keys.db."
                        : fmt::format("From now on `trias serve` needs the {0}, in {1}, in the file that "
                                      "{1}_FILE names, or at a prompt.",
                                      provider.secret_name, provider.secret_variable)));
}

}  // namespace trias::proxy
