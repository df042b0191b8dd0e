// A transaction that has changed the schema may have ways to an audited table that nobody else can see yet,
// so until it ends its session reads a watchlist of its own.
#pragma once

#include "proxy/session/seat.hpp"

namespace trias::proxy {

class WatchWork {
 public:
  using ListPointer = std::shared_ptr<const policy::Watchlist>;

  explicit WatchWork(const Seat& seat) : seat_(seat) {}

  bool is_open() const { return is_open_; }
  void note_run(const policy::Plan& plan, const Regime& regime);
  // The list to decide by.
  const ListPointer& list(const Regime& regime) const { return has_own(regime) ? own_ : regime.watchlist; }
  bool is_behind(const Regime& regime) const {
    return is_open_ ? regime.is_watched && !has_own(regime) : regime.doubts_watchlist();
  }
  // Throws a Refusal if there is no list to be had.
  wire::Task<> catch_up(std::shared_ptr<const policy::Catalog> catalog);
  // Once the transaction has ended.
  void close();

 private:
  bool has_own(const Regime& regime) const { return own_ && rules_ == regime.rules && law_ == regime.law; }

  const Seat& seat_;
  bool is_open_ = false;
  ListPointer own_;
  std::shared_ptr<const Rulebook> rules_;
  std::shared_ptr<const Law> law_;
};

}  // namespace trias::proxy
