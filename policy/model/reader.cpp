#include "policy/model/reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "policy/model/text.hpp"
#include "policy/sql/lexer.hpp"

namespace trias::policy {
namespace {

using Kind = YamlNode::Kind;

std::string description(const YamlNode& node) {
  if (node.kind == Kind::text) return shown(node.text);
  return node.kind == Kind::list ? "a list" : "a map";
}

std::string near_or_all(std::string_view written, const std::vector<std::string>& choices) {
  const std::string near = suggest(written, choices);
  return near.empty() ? fmt::format("expected one of: {}", fmt::join(choices, ", ")) : near;
}

// In {clearance: secret:a,b} the comma ends the value, and in {label:secret} there is no value at all.
std::string help_for_unknown_key(const YamlEntry& entry, const std::vector<std::string>& keys) {
  std::string help = near_or_all(entry.key->text, keys);
  if (entry.value->kind != Kind::null || help.ends_with('?')) return help;
  return help +
         R"(. A key's colon needs a space after it, and a label with commas needs quotes: "secret:a,b")";
}

// The parts of a dotted SQL name; none if the text is anything else.
std::vector<std::string> name_parts(const std::string& text) {
  const Tokens tokens(text);
  if (tokens.irregular() || tokens.size() % 2 == 0 || has_control_character(text) ||
      tokens.without_comments() != text) {
    return {};
  }
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < tokens.size(); i += 2) {
    if (!tokens.is_name(i) || (i > 0 && !tokens.is(i - 1, "."))) return {};
    parts.emplace_back(tokens.spelling(i));
  }
  return parts;
}

}  // namespace

const YamlNode* Fields::operator[](std::string_view key) const {
  const auto found =
      std::ranges::find_if(entries, [&](const YamlEntry& entry) { return entry.key->text == key; });
  return found == entries.end() ? nullptr : found->value;
}

void Reader::report(Place place, std::string message, std::string help) {
  problems_.push_back({place, std::move(message), std::move(help)});
  if (problems_.size() >= max_policy_problems) finish();
}

void Reader::finish() {
  if (problems_.empty()) return;
  const bool cut_short = problems_.size() >= max_policy_problems;
  const auto identity = [](const Problem& problem) {
    return std::tie(problem.place.line, problem.place.column, problem.message);
  };
  std::ranges::sort(problems_, {}, identity);
  // A fault in an anchored value is met once for each alias.
  const auto same = [&](const Problem& left, const Problem& right) {
    return identity(left) == identity(right);
  };
  problems_.erase(std::unique(problems_.begin(), problems_.end(), same), problems_.end());
  if (cut_short) problems_.push_back({{}, fmt::format("stopped after {} problems", max_policy_problems)});
  throw PolicyError(file_, std::move(problems_));
}

std::vector<YamlEntry> Reader::entries(const YamlNode* node, std::string_view what) {
  if (node == nullptr || node->kind == Kind::null) return {};
  if (node->kind != Kind::map) {
    report(node->place, fmt::format("{} must be a map, not {}", what, description(*node)),
           "write each entry as key: value, with a space after the colon and no dash before the key");
    return {};
  }
  std::vector<YamlEntry> sound;
  std::unordered_map<std::string_view, int> first_lines;
  for (const YamlEntry& entry : node->entries) {
    if (!is_text(*entry.key, fmt::format("a key in {}", what))) continue;
    const auto [first, added] = first_lines.emplace(entry.key->text, entry.key->place.line);
    if (added) {
      sound.push_back(entry);
    } else {
      report(entry.key->place, fmt::format("the key {} is repeated in {}", shown(entry.key->text), what),
             fmt::format("combine it with the one on line {}", first->second));
    }
  }
  return sound;
}

Fields Reader::fields(const YamlNode& node, std::string_view what, const std::vector<std::string>& keys) {
  const std::size_t problems_before = problems_.size();
  Fields known;
  for (const YamlEntry& entry : entries(&node, what)) {
    if (std::ranges::find(keys, entry.key->text) != keys.end()) {
      known.entries.push_back(entry);
    } else {
      report(entry.key->place, fmt::format("unknown key {} in {}", shown(entry.key->text), what),
             help_for_unknown_key(entry, keys));
    }
  }
  known.faulty = problems_.size() > problems_before;
  return known;
}

std::vector<const YamlNode*> Reader::texts(const YamlNode* node, std::string_view what) {
  if (node == nullptr) return {};
  if (node->kind == Kind::text) return {node};
  if (node->kind == Kind::map)
    report(node->place, fmt::format("{} must be a list, not a map", what), "write [a, b]");
  std::vector<const YamlNode*> sound;
  for (const YamlNode* item : node->items) {
    if (is_text(*item, fmt::format("an item of {}", what))) sound.push_back(item);
  }
  return sound;
}

bool Reader::is_text(const YamlNode& node, std::string_view what) {
  if (node.kind == Kind::null) {
    report(node.place, fmt::format("{} has no value", what),
           R"(YAML reads null, ~ and a blank as no value; for the word itself, write "null")");
  } else if (node.kind != Kind::text) {
    report(node.place, fmt::format("{} must be text, but YAML reads it as {}", what, description(node)),
           "put text with a colon, a comma or brackets in quotes");
  }
  return node.kind == Kind::text;
}

bool Reader::flag(const YamlNode* node, std::string_view what) {
  if (node == nullptr || !is_text(*node, what)) return false;
  const std::string word = fold_label_text(node->text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word != "false" && word != "no" && word != "off") {
    report(node->place, fmt::format("{} must be true or false, not {}", what, shown(node->text)));
  }
  return false;
}

std::optional<std::size_t> Reader::choice(const YamlNode& node, std::string_view what,
                                          const std::vector<std::string>& choices) {
  if (!is_text(node, what)) return {};
  const auto found = std::ranges::find(choices, node.text);
  if (found != choices.end()) return found - choices.begin();
  report(node.place, fmt::format("{} can't be {}", what, shown(node.text)), near_or_all(node.text, choices));
  return {};
}

std::optional<std::string> Reader::column_name(const YamlNode& node) {
  if (!is_text(node, "a column's name")) return {};
  const std::vector<std::string> parts = name_parts(node.text);
  if (parts.size() == 1) return parts[0];
  report(node.place, fmt::format("{} isn't the name of one column", shown(node.text)),
         R"(quote an unusual name as in SQL, inside YAML's single quotes: '"Home Phone"')");
  return {};
}

std::optional<ObjectName> Reader::object_name(const YamlNode& node, std::string_view what) {
  const std::vector<std::string> parts = name_parts(node.text);
  if (parts.size() == 2) return ObjectName{"", parts[0], parts[1]};
  if (parts.size() == 3) return ObjectName{parts[0], parts[1], parts[2]};
  if (parts.size() == 1) {
    report(node.place, fmt::format("the {} {} needs its schema", what, shown(node.text)),
           fmt::format("did you mean {}?", ObjectName{"", "public", parts[0]}.display()));
  } else {
    report(node.place, fmt::format("{} isn't the name of a {}", shown(node.text), what),
           fmt::format(R"(write [database.]schema.{} and nothing more, quoted as in SQL: public."Q1 Sales")",
                       what));
  }
  return {};
}

}  // namespace trias::policy
