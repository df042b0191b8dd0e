// A session's finished audit records, until it is known what became of their transaction.
#pragma once

#include "proxy/audit/auditor.hpp"
#include "proxy/wire/channel.hpp"

namespace trias::proxy {

class Trail {
 public:
  struct Ending {
    std::uint64_t sequence = 0;
    audit::Result result;
    Fired fired;
    bool writes = false;                // so the client may not hear of its success until it is on disk
    std::shared_ptr<audit::Fate> told;  // is given its transaction's fate
  };

  explicit Trail(Auditor& auditor) : auditor_(auditor) {}
  Trail(const Trail&) = delete;
  Trail& operator=(const Trail&) = delete;
  ~Trail() { write(); }

  // A success waits for write(), since the same batch of replies often ends its transaction.
  void add(Ending ending);
  void write();

  // What the engine says. `savepoint` is the one that the statement names.
  void on_completion(std::string_view tag, std::string_view savepoint);
  void on_error() { has_failed_ = true; }
  void on_ready(char status);
  void on_leaving() { end(audit::Fate::rolled_back); }

  // A rule has fired, but its record can't be written: the statement's result must not reach the client.
  void break_off() { is_broken_ = true; }
  bool needs_disk() const { return needs_disk_ || is_broken_; }
  // Returns false if the records can't be put there.
  wire::Task<bool> await_disk();

 private:
  struct Open {
    std::uint64_t sequence;
    std::size_t unwritten_at;  // until write()
    bool writes;
    std::shared_ptr<audit::Fate> told;
  };
  struct Savepoint {
    std::string name;
    std::size_t open_before;
  };

  void finish(const Ending& ending);
  void settle_from(std::size_t first, audit::Fate fate);
  void end(audit::Fate fate);

  Auditor& auditor_;
  std::vector<Open> open_;
  std::vector<Ending> unwritten_;

  std::vector<Savepoint> savepoints_;
  bool has_failed_ = false;
  bool needs_disk_ = false;
  bool is_broken_ = false;
};

}  // namespace trias::proxy
