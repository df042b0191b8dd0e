// Has the engine say whether a statement really reads a row that matches a fine-grained rule. A probe is one
// more condition of the query: always true, tested after the client's own, and raising a notice for the first
// match.
#pragma once

#include "policy/sql/edits.hpp"
#include "policy/watch/footprint.hpp"

namespace trias::policy {

// What probes ask of the rewrite that protects columns, which comes after them.
struct ProbeNeeds {
  struct Inner {
    std::string condition;
    std::set<std::size_t> rules;
  };
  // By the token of a relation's name: conditions that need its real values, so belong inside its stand-in.
  std::map<std::size_t, Inner> inner;
  std::set<std::pair<std::string, std::string>> columns;  // aliases and columns that a stand-in must have
};

class Probes {
 public:
  Probes(const Tokens& tokens, const Viewer* viewer, ProbeNeeds& needs)
      : tokens_(tokens), viewer_(viewer), needs_(needs) {}

  // Returns false if the statement has no place for one.
  bool add(const Encounter& encounter, const Source& source, const WatchRule& rule);
  void write(Edits& edits) const;

 private:
  struct Clause {
    std::size_t where = 0;  // its WHERE, or the token before which one belongs
    std::size_t end = 0;
    std::string anchors;
    std::set<std::string> probes;
  };
  Clause* clause_for(const Use& use);
  bool is_restricted(const Encounter& encounter, const std::string& column) const;

  const Tokens& tokens_;
  const Viewer* viewer_;
  ProbeNeeds& needs_;
  std::map<Node, Clause> clauses_;  // by their query
};

}  // namespace trias::policy
