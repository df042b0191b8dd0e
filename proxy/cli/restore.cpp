// `trias restore`
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <boost/json/parse.hpp>
#include <fstream>

#include "proxy/backup/archive.hpp"
#include "proxy/cli/master_secret.hpp"
#include "proxy/cli/operation_commands.hpp"
#include "proxy/cli/server.hpp"
#include "proxy/control/private_file.hpp"
#include "proxy/control/store.hpp"
#include "proxy/keys/custody.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;
using storage::Pieces;

// The entries that are not written as they come.
struct HeldBack {
  std::string settings;
  std::string about;
};

std::string gather(const Pieces& next) {
  std::string whole;
  for (std::string piece; !(piece = next()).empty();) whole += piece;
  return whole;
}

void unpack_file(const ServerFolder& folder, const fs::path& name, const Pieces& next) {
  const fs::path inner = name.parent_path();
  if (!inner.empty() && inner != "keys" && inner != "tls" && inner != "audit")
    throw std::runtime_error("the backup has a file that belongs nowhere: " + name.string());
  if (!inner.empty()) fs::create_directory(folder.path / inner, folder.path);
  storage::Descriptor(folder.path / name, O_WRONLY | O_CREAT | O_EXCL).write_all(next);
}

HeldBack unpack(ArchiveReader& archive, const ServerFolder& folder, const StopSignals& signals) {
  const Pieces next = [&] {
    signals.throw_if_received();
    return archive.next_piece();
  };
  const storage::EngineFolder engine(folder.engine());
  HeldBack held;
  while (const std::optional<std::string> name = archive.next_entry()) {
    if (*name == about_entry) {
      held.about = gather(next);
    } else if (*name == folder.settings_file().filename().native()) {
      held.settings = gather(next);
    } else if (*name == engine_entry) {
      engine.unpack(next);
    } else if (name->starts_with(wal_prefix)) {
      engine.add_wal_segment(fs::path(*name).filename(), next);
    } else {
      unpack_file(folder, *name, next);
    }
  }
  return held;
}

// Opens each part as a start would, so that success means a folder that serves. The engine replays its log.
void bring_up(const ServerFolder& folder, const Settings& settings, const std::string& time,
              const StopSignals& signals) {
  const Secrets secrets(folder.root_key());
  const Store store(folder.store());
  if (settings.master_key.provider == "file") {
    const KeyCustody keys(folder.settings_file(), settings.master_key);
  }
  if (!settings.upstream) {
    const BundledEngine engine(folder, settings.limits, secrets, signals);
  }
  audit::Log log(folder.audit(), audit_seed(secrets), audit::Start::resume, settings.audit);
  log.record({.client = "host", .action = "restore", .statement = "trias restore: the backup of " + time},
             {.outcome = audit::Outcome::ok});
  log.sync();
}

std::string what_else_it_needs(const Settings& settings) {
  std::string text;
  if (const MasterProvider& provider = settings.master_key.about(); provider.secret_variable != nullptr) {
    text += fmt::format("The master key is not in the backup: a start needs the {} of that time, in {}.\n",
                        provider.secret_name, provider.secret_variable);
  }
  if (settings.upstream) text += "The backup held no table data: the upstream must have its own.\n";
  return text;
}

}  // namespace

void restore(const fs::path& file, const ServerFolder& folder, const PortOptions& ports) {
  std::ifstream input(file, std::ios::binary);
  if (!input) throw std::system_error(errno, std::generic_category(), "can't open " + file.string());
  ArchiveReader archive(input, file.string(), recovery_key);
  const StopSignals signals;
  NewFolder made(folder);
  const HeldBack held = unpack(archive, folder, signals);
  const Settings settings = ports.applied_to(Settings::parse(held.settings, "the backup's trias.yaml"));
  const std::string time(boost::json::parse(held.about).at("time").as_string());
  bring_up(folder, settings, time, signals);
  storage::checked(syncfs(storage::Descriptor(folder.path, O_RDONLY | O_DIRECTORY).get()),
                   "can't write " + folder.path.string());
  // Last, so that a restore that is killed leaves nothing that could be served.
  create_private_file(folder.settings_file(), ports.sql || ports.admin ? settings.text() : held.settings);
  made.keep();
  print(fmt::format("Restored the server as it was at {}.\n{}Start it with: trias serve {}\n", time,
                    what_else_it_needs(settings), shell_word(folder.path.string())));
}

}  // namespace trias::proxy
