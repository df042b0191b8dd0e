// Asks an idle connection what its session has left there, and puts that back on another. Nothing else may
// read the connection meanwhile. If it fails, these throw boost::system::system_error or ProtocolError.
#pragma once

#include "proxy/pool/habits.hpp"
#include "proxy/pool/link.hpp"

namespace trias::proxy {

struct Setting {
  std::string name;
  std::string value;  // in hex, of the server's encoding
};

struct SessionState {
  std::string failure;  // the SQLSTATE, if it couldn't be read
  bool is_movable = false;
  bool has_sequence_values = false;
  bool has_temporary_schema = false;
  std::vector<Setting> settings;  // in the order in which they are to be restored
  policy::NameSet custom_settings;
  std::map<std::string, std::vector<std::uint32_t>> statements;  // each with its parameters' types
};

// Brings `routines` up to date. What the engine says unasked, which is the client's, goes to `news`.
wire::Task<SessionState> inspect_session(Link& link, const Habits& habits,
                                         std::shared_ptr<const RoutineNotes>& routines, std::string& news);

// Gives the engine's error, if there was one.
wire::Task<std::optional<wire::Report>> restore_session(Link& link, const SessionState& state, bool is_used);

// Returns once the engine's process has gone, and its place is free. Never throws.
wire::Task<> close_link(Link link);

}  // namespace trias::proxy
