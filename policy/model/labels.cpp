#include "policy/model/labels.hpp"

#include <fmt/format.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/uniset.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <utility>

#include "policy/model/policy.hpp"
#include "policy/model/text.hpp"

namespace trias::policy {
namespace {

using Names = std::vector<LabelScheme::Name>;
using NameIndex = std::unordered_map<std::string, int>;

icu::UnicodeString from_utf8(std::string_view text) {
  return icu::UnicodeString::fromUTF8({text.data(), static_cast<std::int32_t>(text.size())});
}

std::string to_utf8(const icu::UnicodeString& text) {
  std::string out;
  return text.toUTF8String(out);
}

UChar32 fold(UChar32 c) { return u_foldCase(c, U_FOLD_CASE_DEFAULT); }

const std::vector<UChar32>& characters_that_fold() {
  static const std::vector<UChar32> all = [] {
    std::vector<UChar32> found;
    for (UChar32 c = 0; c <= UCHAR_MAX_VALUE; ++c) {
      if (fold(c) != c) found.push_back(c);
    }
    return found;
  }();
  return all;
}

// Removes the text up to the next separator, and the separator, from `rest`.
std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(taken.size() + 1, rest.size()));
  return trimmed(taken);
}

int add_name(Names& names, NameIndex& index, std::string_view kind, std::string_view written, int parent) {
  const std::string folded(trimmed(fold_label_text(written)));
  if (folded.empty()) throw LabelError(fmt::format("a {} needs a name", kind));
  if (folded.find_first_of(":,") != std::string::npos) {
    throw LabelError(fmt::format("the {} {} contains a colon or a comma", kind, shown(written)),
                     "those separate the parts of a label; write several names as [a, b]");
  }
  if (has_control_character(folded)) {
    throw LabelError(fmt::format("the {} {} contains a control character", kind, shown(written)));
  }
  const auto [entry, added] = index.emplace(folded, static_cast<int>(names.size()));
  if (!added) {
    const std::string& first = names[entry->second].written;
    throw LabelError(fmt::format("the {} {} is defined twice", kind, shown(written)),
                     first == written ? "" : fmt::format("it is the same name as {}", shown(first)));
  }
  names.push_back({std::string(trimmed(written)), folded, parent});
  return entry->second;
}

// One of the scheme's three lists, for looking up folded names.
struct Vocabulary {
  std::string_view kind;
  const Names& names;
  const NameIndex& index;

  int find(std::string_view name) const {
    if (name.empty())
      throw LabelError(fmt::format("the label has a blank {}", kind), "write level:catalogs:groups");
    const auto found = index.find(std::string(name));
    if (found == index.end())
      throw LabelError(fmt::format("unknown {} {}", kind, shown(name)), help_for(name));
    return found->second;
  }

  std::vector<int> find_all(std::string_view list) const {
    if (list.empty()) return {};
    std::vector<int> numbers;
    for (auto left = std::ranges::count(list, ',') + 1; left > 0; --left) {
      numbers.push_back(find(take_until(list, ',')));
    }
    std::ranges::sort(numbers);
    numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
    return numbers;
  }

  std::string help_for(std::string_view unknown) const {
    std::vector<std::string> known;
    for (const auto& name : names) known.push_back(name.written);
    const std::string near = suggest(unknown, known);
    return near.empty()
               ? fmt::format("a label is level:catalogs:groups, and labels.{0}s defines the {0}s", kind)
               : near;
  }
};

std::string joined(const Names& names, const std::vector<int>& numbers) {
  std::string out;
  for (const int number : numbers) out.append(out.empty() ? "" : ",").append(names[number].written);
  return out;
}

}  // namespace

std::string fold_label_text(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* nfkc = icu::Normalizer2::getNFKCInstance(status);
  const icu::UnicodeString normal =
      nfkc != nullptr ? nfkc->normalize(from_utf8(text), status) : icu::UnicodeString();
  if (U_FAILURE(status) != 0)
    throw LabelError(fmt::format("can't normalise a label: {}", u_errorName(status)));
  icu::UnicodeString folded;
  for (std::int32_t i = 0; i < normal.length(); i = normal.moveIndex32(i, 1))
    folded.append(fold(normal.char32At(i)));
  return to_utf8(folded);
}

void LabelScheme::add_level(std::string_view name) { add_name(levels_, level_index_, "level", name, -1); }

void LabelScheme::add_catalog(std::string_view name) {
  add_name(catalogs_, catalog_index_, "catalog", name, -1);
}

int LabelScheme::add_group(std::string_view name, int parent) {
  if (parent < -1 || parent >= static_cast<int>(groups_.size()))
    throw std::out_of_range("no such parent group");
  return add_name(groups_, group_index_, "group", name, parent);
}

Label LabelScheme::parse(std::string_view text) const {
  const std::string folded = fold_label_text(text);
  if (std::ranges::count(folded, ':') > 2) {
    throw LabelError(fmt::format("the label {} has more than three parts", shown(text)),
                     "write level:catalogs:groups, with commas between catalogs and between groups");
  }
  std::string_view rest = folded;
  Label label;
  label.level = Vocabulary{"level", levels_, level_index_}.find(take_until(rest, ':'));
  label.catalogs = Vocabulary{"catalog", catalogs_, catalog_index_}.find_all(take_until(rest, ':'));
  label.groups = Vocabulary{"group", groups_, group_index_}.find_all(take_until(rest, ':'));
  return label;
}

std::string LabelScheme::text(const Label& label) const {
  std::string out = levels_[label.level].written;
  if (!label.catalogs.empty() || !label.groups.empty()) out += ':' + joined(catalogs_, label.catalogs);
  if (!label.groups.empty()) out += ':' + joined(groups_, label.groups);
  return out;
}

bool LabelScheme::reads(const Label& clearance, const Label& label) const {
  const auto held_or_below_one_held = [&](int group) {
    while (group >= 0 && !std::ranges::binary_search(clearance.groups, group)) group = groups_[group].parent;
    return group >= 0;
  };
  return clearance.level >= label.level && std::ranges::includes(clearance.catalogs, label.catalogs) &&
         (label.groups.empty() || std::ranges::any_of(label.groups, held_or_below_one_held));
}

std::vector<int> LabelScheme::groups_reached(const Label& clearance) const {
  std::vector<int> reached;
  if (clearance.groups.empty()) return reached;
  // A parent always comes before its children.
  for (int group = clearance.groups.front(); group < static_cast<int>(groups_.size()); ++group) {
    if (std::ranges::binary_search(clearance.groups, group) ||
        std::ranges::binary_search(reached, groups_[group].parent)) {
      reached.push_back(group);
    }
  }
  return reached;
}

LabelScheme::CaseMap LabelScheme::case_map() const {
  icu::UnicodeSet used;
  for (const Names* names : {&levels_, &catalogs_, &groups_}) {
    for (const Name& name : *names) used.addAll(from_utf8(name.folded));
  }
  icu::UnicodeString from;
  icu::UnicodeString to;
  for (const UChar32 c : characters_that_fold()) {
    if (used.contains(fold(c)) == 0) continue;
    from.append(c);
    to.append(fold(c));
  }
  return {to_utf8(from), to_utf8(to)};
}

}  // namespace trias::policy
