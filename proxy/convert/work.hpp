// The state of one conversion. catch_up.cpp, cut_over.cpp and rewrite.cpp each hold a part of what it does.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "proxy/convert/conversion.hpp"
#include "proxy/convert/transfer.hpp"

namespace trias::proxy {

class Conversion::Work {
 public:
  Work(ControlConnection& connection, std::vector<ColumnChange> changes);

  void resume_or_start();
  void catch_up(const Progress& progress);
  bool cut_over();
  void rehearse();

 private:
  // A table that stores rows.
  struct Leaf {
    enum class Shadow : std::uint8_t { none, stale, intact };
    std::string oid;
    std::string name;  // as SQL
    Shadow shadow;
    convert::Pages uncopied;
  };
  // What a visit to the leaves came to.
  struct Round {
    bool only_replayed = true;
    std::uint64_t replayed = 0;
  };
  // An index that a shadow lacks.
  struct Twin {
    std::string tablespace;
    std::string definition;
  };

  void install();
  bool is_online();
  std::vector<Leaf> survey();
  std::vector<Twin> missing_twins(const Leaf& leaf);
  ControlConnection::Rows obstacles();
  void refuse_obstacles();

  Round visit_leaves(const Progress& progress);
  void start_shadows();
  bool advance(Leaf& leaf, Round& round);
  void vacuum_log(const Leaf& leaf);

  void lock_relations();
  bool is_ready(const Leaf& leaf);
  bool replay_rest(const std::vector<Leaf>& leaves);
  void replace_tables();
  void rewrite_tables();

  ControlConnection& connection_;
  std::vector<ColumnChange> changes_;
  std::uint64_t batch_pages_ = 16;
  std::uint64_t most_entries_at_cut_over_ = 2000;
  int lock_attempts_ = 0;
  std::string contended_;  // the OID of the relation whose lock was last refused
};

}  // namespace trias::proxy
