// Gives columns another type while clients keep reading and writing them. Calls block, and throw EngineError.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/engine/control_connection.hpp"

namespace trias::proxy {

struct ColumnChange {
  std::uint32_t table;  // the topmost: its partitions and children follow
  std::string column;
  std::string type;  // as SQL, with COLLATE if it needs one
  // Appends the new type's binary form of a value, given the old type's. Without it the two are the same, and
  // the engine can cast both types to and from `declared`.
  std::function<void(std::string_view value, std::string& out)> convert;
  std::string declared;  // as SQL: the type that clients see
  // Whether the new values are sealed, and whether the engine can open them.
  enum class Form : std::uint8_t { plain, open_to_engine, deterministic, randomized } form;
};

// What would not survive the changes: "index public.staff_lower_name", and why not.
struct Obstacle {
  std::uint32_t table;
  std::string column;
  std::string object;
  std::string reason;
};
// Reads only the catalog, takes no lock that a client would wait for, and needs none of the new types to
// exist.
std::vector<Obstacle> find_obstacles(ControlConnection& connection, const std::vector<ColumnChange>& changes);

// Tries the dependents with the new types, which must exist, and undoes it. This finds what the catalog can't
// tell, such as a view whose UNION needs a cast that a sealed type lacks, and throws 0A000 with its name.
// Call it in a transaction, which stays usable. It locks as a cut-over does, as briefly, and throws as one
// does.
void rehearse(ControlConnection& connection, const std::vector<ColumnChange>& changes);

class Conversion {
 public:
  // `done` and `total` count the tables' pages. What it throws passes on, and leaves the work resumable.
  using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

  // Takes up the work that a crash left for the same changes, and discards any other.
  Conversion(ControlConnection& connection, std::vector<ColumnChange> changes);
  ~Conversion();

  // Copies until little is left. Call it outside a transaction, as often as needed. An obstacle throws 0A000.
  void catch_up(const Progress& progress);
  // Call it in a transaction. Locks the tables and the views over them, and throws 55P03 or 40P01 rather
  // than keep clients waiting behind it. Returns false if the tables' definitions or files have changed, or
  // too much has been written since catch_up. In all three cases, roll back and call catch_up again.
  bool cut_over();

  // Removes whatever an unfinished conversion has left in the database. Call it outside a transaction.
  static void discard(ControlConnection& connection);

 private:
  friend void rehearse(ControlConnection& connection, const std::vector<ColumnChange>& changes);
  class Work;
  std::unique_ptr<Work> work_;
};

// After a conversion has committed: analyzes its tables, and takes the old values out of the engine's
// statistics and log files. Call it outside a transaction. It throws 55P03 or 40P01 if clients stay in its
// way, as any transaction that is older than the call does; call it again then.
void purge_old_values(ControlConnection& connection);

}  // namespace trias::proxy
