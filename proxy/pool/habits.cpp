#include "proxy/pool/habits.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <charconv>

#include "policy/sql/syntax.hpp"
#include "proxy/wire/message.hpp"

namespace trias::proxy {
namespace {

using policy::is_one_of;
using policy::TokenKind;
using policy::Tokens;

constexpr std::size_t most_settings = 1000;
constexpr std::size_t most_names = 4096;
constexpr std::size_t longest_setting = 200;
constexpr int deepest_quoting = 3;

bool leaves_unlisted_state(std::string_view function) {
  return is_one_of(function, {"setseed", "dblink_connect", "dblink_connect_u"});
}

std::string unquoted(std::string_view constant) {
  const bool has_tag = constant.starts_with('$');
  const std::size_t start = constant.find(has_tag ? '$' : '\'', has_tag ? 1 : 0) + 1;
  const std::size_t closing = has_tag ? start : 1;
  if (constant.size() < start + closing) return {};
  std::string text(constant.substr(start, constant.size() - start - closing));
  if (!has_tag) boost::algorithm::replace_all(text, "''", "'");
  return text;
}

bool is_traceable_name(std::string_view name) {
  return name.size() <= longest_setting &&
         std::ranges::all_of(name, [](char each) { return each >= ' ' && each <= '~' && each != '\\'; });
}

// Other languages may have global variables, which DISCARD leaves.
bool names_plpgsql(const Tokens& tokens, std::size_t index) {
  return tokens.spelling(index) == "plpgsql" || tokens.source(index) == "'plpgsql'";
}

// What one text sets. SQL that it quotes and runs counts too.
class Traces {
 public:
  Traces(std::string_view text, bool standard_strings) { scan(Tokens(text, standard_strings), 0, true); }

  policy::NameSet calls;
  std::vector<std::string> settings;
  std::vector<std::size_t> parameters;  // that hold a setting's name, from 0
  bool has_lasting_parameter = false;
  bool is_untraceable = false;

 private:
  void scan(const Tokens& tokens, int depth, bool is_start) {
    bool runs_text = tokens.is(0, "do");
    for (std::size_t index = 0; index < tokens.size(); ++index) {
      runs_text = runs_text || tokens.is(index, "execute");
      if (tokens.is(0, "do") && tokens.is(index - 1, "language"))
        is_untraceable = is_untraceable || !names_plpgsql(tokens, index);
      if (!tokens.is_name(index)) continue;
      if (tokens.is(index + 1, "(")) {
        calls.emplace(tokens.spelling(index));
        if (tokens.spelling(index) == "set_config") read_call(tokens, index + 1, depth);
        is_untraceable = is_untraceable || leaves_unlisted_state(tokens.spelling(index));
      }
      const bool starts =
          (index == 0 && is_start) || is_one_of(tokens, index - 1, {";", "begin", "then", "else", "loop"});
      if (starts && is_one_of(tokens, index, {"set", "reset"})) read_statement(tokens, index + 1);
    }
    for (std::size_t index = 0; runs_text && depth < deepest_quoting && index < tokens.size(); ++index) {
      if (!tokens.has_kind(index, TokenKind::string)) continue;
      const std::string quoted = unquoted(tokens.source(index));
      scan(Tokens(quoted, tokens.standard_strings()), depth + 1, !tokens.is(index - 1, "||"));
    }
  }

  void read_call(const Tokens& tokens, std::size_t bracket, int depth) {
    const std::size_t first = bracket + 1;
    const bool is_alone =
        tokens.is(first + 1, ",") || (tokens.is(first + 1, "::") && tokens.is(first + 3, ","));
    const std::size_t closing = tokens.closing(bracket);
    const bool lasts = !tokens.is(closing - 1, "true") || !tokens.is(closing - 2, ",");
    if (is_alone && tokens.has_kind(first, TokenKind::string) && !tokens.source(first).contains('%')) {
      settings.push_back(unquoted(tokens.source(first)));
    } else if (is_alone && depth == 0 && tokens.has_kind(first, TokenKind::parameter)) {
      const std::string_view digits = tokens.source(first).substr(1);
      std::size_t number = 0;
      std::from_chars(digits.data(), digits.data() + digits.size(), number);
      parameters.push_back(number - 1);
      has_lasting_parameter = has_lasting_parameter || lasts;
    } else {
      is_untraceable = is_untraceable || lasts;
    }
  }

  void read_statement(const Tokens& tokens, std::size_t index) {
    const bool has_scope = is_one_of(tokens, index, {"session", "local"}) && !tokens.is(index + 1, ".");
    const bool lasts = tokens.is(index - 1, "set") && (!has_scope || tokens.is(index, "session"));
    std::string name;
    for (index += has_scope ? 1 : 0; tokens.is_name(index); index += 2) {
      name += tokens.spelling(index);
      if (!tokens.is(index + 1, ".")) break;
      name += '.';
    }
    // In quoted SQL, the rest of the name may be added by || or by format().
    const std::size_t next = tokens.is_name(index) ? index + 1 : index;
    const bool ends_in_space = tokens.text().ends_with(' ');
    const bool has_gap =
        tokens.source(next).starts_with('%') && (next == index || tokens[next].begin == tokens[index].end);
    const bool is_cut_short =
        has_gap || (next >= tokens.size() && (name.empty() ? ends_in_space : !ends_in_space));
    is_untraceable = is_untraceable || (is_cut_short && lasts);
    if (!name.ends_with('.')) settings.push_back(std::move(name));
  }
};

// Throws ProtocolError.
std::vector<std::string_view> bound_values(std::string_view bind) {
  wire::Cursor body(bind);
  body.string();
  body.string();
  body.bytes(std::size_t{2} * body.int16());
  std::vector<std::string_view> values(body.int16());
  for (std::string_view& value : values) value = body.bytes(std::max(body.int32(), 0));
  return values;
}

// False if the setting can't be asked for.
bool add_setting(policy::NameSet& settings, std::string name) {
  boost::algorithm::to_lower(name, std::locale::classic());
  if (name == "seed" || !is_traceable_name(name)) return false;
  if (name.contains('.')) settings.insert(std::move(name));
  return true;
}

}  // namespace

RoutineNotes::RoutineNotes(std::string version, const std::vector<Routine>& routines,
                           const RoutineNotes& older)
    : fingerprint(std::move(version)), settings(older.settings) {
  std::vector<policy::NameSet> calls;
  for (const Routine& routine : routines) {
    Traces traces(routine.source, true);
    calls.push_back(std::move(traces.calls));
    bool is_traceable = !routine.is_foreign && !traces.is_untraceable && !traces.has_lasting_parameter;
    for (const std::string& name : traces.settings)
      is_traceable = add_setting(settings, name) && is_traceable;
    if (!is_traceable) untraceable.insert(routine.name);
  }
  for (std::size_t known = 0; std::exchange(known, untraceable.size()) != untraceable.size();) {
    for (std::size_t index = 0; index < routines.size(); ++index) {
      if (policy::first_common(calls[index], untraceable) != nullptr)
        untraceable.insert(routines[index].name);
    }
  }
  has_untraceable_trigger = std::ranges::any_of(routines, [&](const Routine& routine) {
    return routine.is_trigger && untraceable.contains(routine.name);
  });
}

void Habits::note_names(const policy::NameSet& names) {
  for (const std::string& name : names) {
    const std::size_t hash = std::hash<std::string>()(name);
    const auto place = std::ranges::lower_bound(names_, hash);
    if (place != names_.end() && *place == hash) continue;
    if (names_.size() < most_names) names_.insert(place, hash);
    if (is_one_of(name, {"currval", "lastval"}) && !std::exchange(reads_sequences, true)) on_sequence_read();
    sets_sequences = sets_sequences || name == "setval";
    reads_process = reads_process || name == "pg_backend_pid";
    changes_lexing = changes_lexing || name == "standard_conforming_strings";
    is_untraceable_ = is_untraceable_ || leaves_unlisted_state(name);
  }
}

void Habits::note_text(std::string_view text, bool standard_strings, bool has_unseen_values) {
  Traces traces(text, standard_strings);
  note_names(traces.calls);
  is_untraceable_ =
      is_untraceable_ || traces.is_untraceable || (has_unseen_values && traces.has_lasting_parameter);
  for (std::string& name : traces.settings) note_setting(std::move(name));
}

void Habits::note_bind(std::string_view text, bool standard_strings, std::string_view bind) {
  const std::vector<std::string_view> values = bound_values(bind);
  if (values.empty()) return;
  const Traces traces(text, standard_strings);
  for (const std::size_t number : traces.parameters) {
    if (number < values.size()) note_setting(std::string(values[number]));
  }
}

void Habits::note_setting(std::string name) {
  if (settings_.size() >= most_settings || !add_setting(settings_, std::move(name))) is_untraceable_ = true;
}

bool Habits::is_untraceable(const RoutineNotes& routines) const {
  const auto may_have_called = [&](const std::string& name) {
    return names_.size() >= most_names || std::ranges::binary_search(names_, std::hash<std::string>()(name));
  };
  return is_untraceable_ || routines.has_untraceable_trigger ||
         std::ranges::any_of(routines.untraceable, may_have_called);
}

}  // namespace trias::proxy
