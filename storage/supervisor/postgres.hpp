// The bundled engine's folder, and how PostgreSQL is run in it.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "storage/supervisor/descriptor.hpp"
#include "storage/supervisor/process.hpp"

namespace trias::storage {

inline constexpr std::string_view control_role = "trias_control";
inline constexpr int engine_port = 5432;  // only names the socket: the engine opens no TCP port

class EngineFolder {
 public:
  explicit EngineFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path sockets() const { return path_ / "socket"; }

  // Makes the folder and an empty cluster, whose superuser is `control_role`.
  void create(const std::string& control_password) const;
  // Makes the folder from a base backup's tar archive, and then adds the write-ahead log that it needs.
  void unpack(const Pieces& archive) const;
  void add_wal_segment(const std::string& name, const Pieces& bytes) const;
  // Nothing while any process of an earlier start still lives.
  std::unique_ptr<Process> try_start(int max_connections) const;
  // Whether a server runs, or one ended without cleaning up.
  bool has_lock_file() const { return std::filesystem::exists(data() / "postmaster.pid"); }
  bool takes_connections(const Process& server) const;
  // How a program ended, with the last lines of the log.
  std::string describe_end(std::string_view program, const Process& process) const;

 private:
  std::filesystem::path data() const { return path_ / "data"; }
  std::filesystem::path log() const { return path_ / "server.log"; }
  // Returns whose they are.
  Owner make_folders() const;
  void run_to_end(std::vector<std::string> arguments, std::string_view input) const;
  std::unique_ptr<Process> try_run(std::vector<std::string> arguments, std::string_view input) const;

  std::filesystem::path path_;
};

}  // namespace trias::storage
