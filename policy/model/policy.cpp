#include "policy/model/policy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "policy/model/text.hpp"
#include "policy/sql/quote.hpp"

namespace trias::policy {
namespace {

// Longer text is no misspelt name, and would make the comparison slow.
constexpr std::size_t longest_compared = 256;

std::string report(std::string_view file, const std::vector<Problem>& problems) {
  std::string out;
  for (const Problem& problem : problems) {
    if (!out.empty()) out += '\n';
    out += file;
    if (problem.place.line > 0) out += fmt::format(":{}:{}", problem.place.line, problem.place.column);
    out += ": " + problem.message;
    if (!problem.help.empty()) out += "\n    " + problem.help;
  }
  return out;
}

// Each character of the folded text, as its UTF-8 bytes packed into a number.
std::u32string characters(std::string_view text) {
  std::u32string out;
  for (const unsigned char byte : fold_label_text(text)) {
    if ((byte & 0xC0U) != 0x80U) out += U'\0';
    out.back() = out.back() << 8U | byte;
  }
  return out;
}

// Insertions, deletions, replacements and swaps of neighbours count one each.
std::size_t edit_distance(const std::u32string& a, const std::u32string& b) {
  std::vector<std::size_t> two_above(b.size() + 1);
  std::vector<std::size_t> above(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    std::swap(two_above, above);
    std::swap(above, row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

PolicyError::PolicyError(std::string_view file, std::vector<Problem> found)
    : std::runtime_error(report(file, found)), problems(std::move(found)) {}

std::string suggest(std::string_view written, const std::vector<std::string>& candidates) {
  if (written.size() > longest_compared) return {};
  const std::u32string wanted = characters(written);
  const std::string* nearest = nullptr;
  std::size_t to_beat = (wanted.size() + 1) / 3 + 1;
  for (const std::string& candidate : candidates) {
    if (candidate.size() > longest_compared) continue;
    const std::size_t distance = edit_distance(wanted, characters(candidate));
    if (distance < to_beat) {
      to_beat = distance;
      nearest = &candidate;
    }
  }
  if (nearest == nullptr) return {};
  return fmt::format("did you mean {}?", has_control_character(*nearest) ? shown(*nearest) : *nearest);
}

LoginMethod Policy::login_of(std::string_view account) const {
  const auto found = users.find(account);
  return found == users.end() ? LoginMethod::password : found->second.login;
}

std::string ObjectName::display() const {
  return (database.empty() ? "" : display_name(database) + '.') + display_name(schema) + '.' +
         display_name(name);
}

}  // namespace trias::policy
