// The literals and parameters that are stored in sealed columns, or compared with them.
#pragma once

#include <set>

#include "policy/rewrite/rewrite.hpp"
#include "policy/sealed/scope.hpp"
#include "policy/sealed/sealing.hpp"

namespace trias::policy {

// A literal or a parameter, under at most one cast.
bool is_input(Node node);

SealedColumn sealed_column(const Field& field);

class Inputs {
 public:
  Inputs(Rewrite& rewrite, Sealing& sealing) : rewrite_(rewrite), sealing_(sealing) {}

  void seal(Node input, SealedInput use);
  // Puts a sealed copy of the input in the place of the reference.
  void repeat(Node input, SealedInput use, const Reference& reference);
  // Makes it a cast to bytea, and leaves the proxy to do it, before the `outer` ones.
  Casts take_cast(Node cast, Casts outer);
  // Once all are known.
  void number_parameters();

 private:
  struct ParameterUse {
    SealedInput use;
    std::size_t source;  // its token
    Span place;
  };
  void add(Node value, SealedInput use, std::optional<Span> place, bool is_typed);
  ValueType type_of(Node cast);

  Rewrite& rewrite_;
  Sealing& sealing_;
  std::vector<ParameterUse> parameters_;
};

// The value of the literal at `span`, and the type that SQL gives it: 0 for a string.
std::pair<std::string, std::uint32_t> read_literal(const Tokens& tokens, Span span);

}  // namespace trias::policy
