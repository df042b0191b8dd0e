#include "policy/model/changes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "policy/model/text.hpp"
#include "policy/sql/quote.hpp"

namespace trias::policy {
namespace {

// Text for a reader, and a form of it in which differences that mean nothing are gone.
struct Wording {
  std::string written;
  std::string meaning;
};

Wording exact(const std::string& text) { return {text, text}; }

// One thing that a policy states. It has a value ("the clearance of ada") or is simply there ("the user
// ada").
struct Fact {
  Wording subject;
  Wording value;
};

std::string listed(const std::set<std::string>& names) {
  std::string out;
  for (const std::string& name : names) out.append(out.empty() ? "" : ", ").append(display_name(name));
  return out;
}

std::string mask_kind(const Mask& mask) {
  std::string name(mask_names[static_cast<std::size_t>(mask.kind)]);
  if (mask.kind == Mask::Kind::value) return fmt::format("{} {:?}", name, mask.value);
  if (mask.kind == Mask::Kind::keep_first || mask.kind == Mask::Kind::keep_last) {
    return fmt::format("{} {}", name, mask.keep);
  }
  return name;
}

// A policy as a flat list, so that one comparison serves for all its parts.
class Facts {
 public:
  explicit Facts(const Policy& policy) : scheme_(policy.labels) {
    add_scheme();
    for (const auto& [name, user] : policy.users) add_user(display_name(name), user);
    for (const TableRule& table : policy.tables) add_table(table);
    for (const RoutineRule& routine : policy.routines) {
      const std::string callers = routine.everyone ? "everyone" : listed(routine.callers);
      add("the approval of the routine " + routine.name.display());
      if (!callers.empty()) add("the callers of " + routine.name.display(), exact(callers));
    }
    for (const std::string& digest : policy.approved) add("the approval of the statement " + digest);
    if (policy.trusted_engine) add("trust in the engine");
  }

  const std::vector<Fact>& all() const { return facts_; }

  const Fact* find(const Fact& other) const {
    const auto found = positions_.find(other.subject.meaning);
    return found == positions_.end() ? nullptr : &facts_[found->second];
  }

 private:
  void add(Wording subject, Wording value) {
    positions_.emplace(subject.meaning, facts_.size());
    facts_.push_back({std::move(subject), std::move(value)});
  }
  void add(const std::string& subject, Wording value = {}) { add(exact(subject), std::move(value)); }

  static Wording named(const std::string& prefix, const LabelScheme::Name& name) {
    return {prefix + shown(name.written), prefix + ':' + name.folded};
  }

  // Numbers differ from one scheme to the next, so labels are compared by their names.
  Wording wording(const Label& label) const {
    const auto sorted = [](const std::vector<LabelScheme::Name>& names, const std::vector<int>& numbers) {
      std::set<std::string_view> folded;
      for (const int number : numbers) folded.insert(names[number].folded);
      return fmt::format("{}", fmt::join(folded, ","));
    };
    return {scheme_.text(label),
            fmt::format("{}:{}:{}", scheme_.levels()[label.level].folded,
                        sorted(scheme_.catalogs(), label.catalogs), sorted(scheme_.groups(), label.groups))};
  }

  void add_scheme() {
    Wording levels;
    for (const auto& level : scheme_.levels()) {
      levels.written.append(levels.written.empty() ? "" : " < ").append(level.written);
      levels.meaning.append(level.folded).append(",");
    }
    if (!levels.written.empty()) add("the levels", levels);
    for (const auto& catalog : scheme_.catalogs()) add(named("the catalog ", catalog), {});
    for (const auto& group : scheme_.groups()) {
      add(named("the group ", group), {});
      if (group.parent >= 0)
        add(named("the parent of the group ", group), named("", scheme_.groups()[group.parent]));
    }
  }

  void add_user(const std::string& name, const UserEntry& user) {
    add("the user " + name);
    if (user.clearance) add("the clearance of " + name, wording(*user.clearance));
    if (user.write && user.write != user.clearance)
      add("the separate write label of " + name, wording(*user.write));
    if (user.relabel) add("the right of " + name + " to relabel rows");
    if (!user.roles.empty()) add("the roles of " + name, exact(listed(user.roles)));
    if (user.login != LoginMethod::password)
      add("the login of " + name, exact(std::string(login_name(user.login))));
  }

  void add_table(const TableRule& table) {
    const std::string name = table.name.display();
    if (table.pending) add("the pending mark on the table " + name);
    if (const auto& rows = table.rows) {
      add("the row labels of " + name,
          exact(rows->label_from.empty() ? "the column " + display_name(rows->label_column)
                                         : fmt::format("the expression {:?}", trimmed(rows->label_from))));
      if (rows->unlabelled) add("the label for unlabelled rows of " + name, wording(*rows->unlabelled));
    }
    for (const ColumnRule& column : table.columns) add_column(name + '.' + display_name(column.name), column);
  }

  void add_column(const std::string& name, const ColumnRule& column) {
    if (column.pending) add("the pending mark on the column " + name);
    if (column.label) add("the label of " + name, wording(*column.label));
    if (column.nullify_when_hidden) add("when_hidden: nullify on " + name);
    if (const auto& encrypt = column.encrypt) {
      add("the encryption of " + name, exact(fmt::format("{} {}, under the key {}", name_of(encrypt->mode),
                                                         name_of(encrypt->cipher), shown(encrypt->key))));
    }
    if (!column.mask) return;
    add("the mask of " + name, exact(mask_kind(*column.mask)));
    if (!column.mask->except.empty())
      add("the exemptions from the mask of " + name, exact(listed(column.mask->except)));
  }

  const LabelScheme& scheme_;
  std::vector<Fact> facts_;
  std::map<std::string, std::size_t> positions_;
};

}  // namespace

std::vector<std::string> describe_changes(const Policy& before, const Policy& after) {
  const Facts old_facts(before);
  const Facts new_facts(after);
  std::vector<std::string> sentences;
  for (const Fact& fact : new_facts.all()) {
    const std::string& subject = fact.subject.written;
    const std::string& value = fact.value.written;
    const Fact* old = old_facts.find(fact);
    if (old == nullptr) {
      sentences.push_back(value.empty() ? fmt::format("Add {}.", subject)
                                        : fmt::format("Set {} to {}.", subject, value));
    } else if (old->value.meaning != fact.value.meaning) {
      sentences.push_back(fmt::format("Change {} from {} to {}.", subject, old->value.written, value));
    }
  }
  for (const Fact& fact : old_facts.all()) {
    if (new_facts.find(fact) != nullptr) continue;
    const std::string& value = fact.value.written;
    sentences.push_back(
        fmt::format("Remove {}{}.", fact.subject.written, value.empty() ? "" : " (" + value + ")"));
  }
  return sentences;
}

}  // namespace trias::policy
