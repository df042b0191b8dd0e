#include "storage/supervisor/postgres.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <deque>
#include <fstream>
#include <stdexcept>

#include "storage/extension/image.hpp"
#include "storage/supervisor/descriptor.hpp"

namespace trias::storage {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view programs = "/usr/lib/postgresql/15/bin/";
constexpr std::size_t log_lines_shown = 6;
constexpr int connections_for_control = 20;

// PostgreSQL inherits its two folders as descriptors. Paths through those work when it runs as a user who
// can't search the folders above, and stay within the 107 bytes of a socket's address.
constexpr int data_descriptor = 3;
constexpr int sockets_descriptor = 4;
// And this library, which so needs no file and is always this release's.
constexpr int guards_descriptor = 5;

// The last `count` lines of a file; none if it is missing.
std::deque<std::string> last_lines(const fs::path& file, std::size_t count) {
  std::deque<std::string> lines;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    lines.push_back(line);
    if (lines.size() > count) lines.pop_front();
  }
  return lines;
}

// What PostgreSQL's lock files say; the layout is in its utils/pidfile.h.
struct LockFile {
  explicit LockFile(const fs::path& file) : lines(last_lines(file, 8)) { lines.resize(8); }
  const std::string& process() const { return lines[0]; }
  const std::string& data_folder() const { return lines[1]; }
  const std::string& status() const { return lines[7]; }
  std::deque<std::string> lines;
};

// PostgreSQL honours a lock while any process has the id in it, even a zombie or a stranger after a reboot.
// One that names the real path belongs to a server that someone started by hand, and stays.
void remove_if_ours(const fs::path& lock) {
  const std::string folder = LockFile(lock).data_folder();
  if (folder.empty() || folder == path_through(data_descriptor)) fs::remove(lock);
}

Owner owner_for_new_engine() {
  if (geteuid() != 0) return {geteuid(), getegid()};
  const passwd* user = getpwnam("postgres");
  if (user == nullptr) {
    throw std::runtime_error(
        "PostgreSQL doesn't run as root, and there is no user postgres: install postgresql-15");
  }
  return {user->pw_uid, user->pw_gid};
}

Owner owner_of(const Descriptor& folder) {
  struct stat facts{};
  checked(fstat(folder.get(), &facts), "can't examine the engine's folder");
  return {facts.st_uid, facts.st_gid};
}

std::vector<std::string> server_arguments(int max_connections) {
  return {"postgres",
          "-D",
          path_through(data_descriptor),
          "--listen_addresses=",
          fmt::format("--port={}", engine_port),
          "--unix_socket_directories=" + path_through(sockets_descriptor),
          fmt::format("--max_connections={}", max_connections + connections_for_control),
          fmt::format("--superuser_reserved_connections={}", connections_for_control),
          "--shared_preload_libraries=" + path_through(guards_descriptor),
          "--wal_recycle=off",  // a recycled segment would keep values from before they were encrypted
          "--log_destination=stderr",
          "--logging_collector=off",
          "--log_min_messages=log",
          "--log_min_error_statement=panic",
          "--log_error_verbosity=terse",
          "--log_statement=none",
          "--log_min_duration_statement=-1",
          "--log_parameter_max_length=0",
          "--log_checkpoints=off"};
}

}  // namespace

Owner EngineFolder::make_folders() const {
  const Owner owner = owner_for_new_engine();
  checked(mkdir(path_.c_str(), 0700), "can't make " + path_.string());
  for (const fs::path& folder : {data(), sockets()}) {
    checked(mkdir(folder.c_str(), 0700), "can't make " + folder.string());
    checked(chown(folder.c_str(), owner.user, owner.group), "can't hand over " + folder.string());
  }
  return owner;
}

void EngineFolder::create(const std::string& control_password) const {
  make_folders();
  run_to_end({"initdb", "--pgdata=" + path_through(data_descriptor), "--encoding=UTF8", "--locale=C.UTF-8",
              fmt::format("--username={}", control_role), "--pwfile=" + path_through(STDIN_FILENO),
              "--auth=scram-sha-256", "--no-instructions"},
             control_password + "\n");
  // A session could put values in the log by RAISE LOG, or by exit_on_error, which makes any error FATAL.
  // So sessions log nothing, and the log keeps what the server says of starts and crashes.
  run_to_end({"postgres", "--single", "-D", path_through(data_descriptor), "--exit_on_error=on",
              "--log_checkpoints=off", "postgres"},
             "ALTER ROLE ALL SET log_min_messages = panic\n");
}

std::unique_ptr<Process> EngineFolder::try_start(int max_connections) const {
  return try_run(server_arguments(max_connections), {});
}

bool EngineFolder::takes_connections(const Process& server) const {
  const LockFile lock(data() / "postmaster.pid");
  return lock.process() == std::to_string(server.id()) && lock.status().starts_with("ready");
}

std::string EngineFolder::describe_end(std::string_view program, const Process& process) const {
  return fmt::format("{} {}; {} ends:\n  {}", program, process.ending(), log().string(),
                     fmt::join(last_lines(log(), log_lines_shown), "\n  "));
}

void EngineFolder::run_to_end(std::vector<std::string> arguments, std::string_view input) const {
  const std::string program = arguments.front();
  const std::unique_ptr<Process> process = try_run(std::move(arguments), input);
  if (!process) throw std::runtime_error(data().string() + " is in use");
  process->wait();
  if (!process->succeeded()) throw std::runtime_error(describe_end(program, *process));
}

std::unique_ptr<Process> EngineFolder::try_run(std::vector<std::string> arguments,
                                               std::string_view input) const {
  // Every process of the engine inherits this lock, so once we have it, none is left.
  const Descriptor data_folder(data(), O_RDONLY | O_DIRECTORY);
  if (!data_folder.try_lock()) return nullptr;
  remove_if_ours(data() / "postmaster.pid");
  remove_if_ours(sockets() / fmt::format(".s.PGSQL.{}.lock", engine_port));

  const Descriptor socket_folder(sockets(), O_RDONLY | O_DIRECTORY);
  const Descriptor standard_input = Descriptor::in_memory(input);
  const Descriptor guards = Descriptor::in_memory(extension::guards_image());
  const Descriptor nowhere("/dev/null", O_WRONLY);
  const Descriptor log_file(log(), O_WRONLY | O_CREAT | O_APPEND);
  arguments.front().insert(0, programs);
  return std::make_unique<Process>(Command{
      .arguments = std::move(arguments),
      .owner = owner_of(data_folder),
      .descriptors = {standard_input.get(), nowhere.get(), log_file.get(), data_folder.get(),
                      socket_folder.get(), guards.get()},
  });
}

}  // namespace trias::storage
