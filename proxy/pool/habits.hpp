// The state of a session that the engine won't list, found from the text of statements and routines. Above
// all that is custom settings, such as app.tenant, which it shows only to those who know the name.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "policy/sql/mentions.hpp"

namespace trias::proxy {

// What a database's routines may do to a session.
struct RoutineNotes {
  struct Routine {
    std::string name;
    std::string source;
    bool is_trigger = false;
    bool is_foreign = false;  // in a language that may have global variables
  };
  RoutineNotes() = default;
  // The settings of `older` notes are kept, since they outlive the routines that made them.
  RoutineNotes(std::string version, const std::vector<Routine>& routines, const RoutineNotes& older);

  std::string fingerprint;
  policy::NameSet settings;
  policy::NameSet untraceable;  // routines that leave state which can't be found, and their callers
  bool has_untraceable_trigger = false;
};

class Habits {
 public:
  // For each new shape of statement.
  void note_names(const policy::NameSet& names);
  // For each run of a statement that may set a custom setting, and for the body of its Bind message.
  void note_text(std::string_view text, bool standard_strings, bool has_unseen_values);
  void note_bind(std::string_view text, bool standard_strings, std::string_view bind);
  void note_setting(std::string name);

  const policy::NameSet& settings() const { return settings_; }
  bool is_untraceable(const RoutineNotes& routines) const;

  std::function<void()> on_sequence_read;
  bool reads_sequences = false;
  bool sets_sequences = false;
  bool reads_process = false;
  bool changes_lexing = false;

 private:
  policy::NameSet settings_;
  std::vector<std::size_t> names_;  // their hashes, in order
  bool is_untraceable_ = false;
};

}  // namespace trias::proxy
