// Labels (level:catalogs:groups) and the test of whether a clearance reads one.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace trias::policy {

// Numbers are positions in the scheme's lists. Catalogs and groups are sorted and unique.
struct Label {
  int level = 0;
  std::vector<int> catalogs;
  std::vector<int> groups;
  bool operator==(const Label&) const = default;
};

struct LabelError : std::runtime_error {
  // what() has both parts.
  explicit LabelError(const std::string& fault, const std::string& way_forward = {})
      : std::runtime_error(way_forward.empty() ? fault : fault + "; " + way_forward),
        cause(fault),
        help(way_forward) {}

  std::string cause;
  std::string help;
};

// The form in which label text is compared: NFKC, then Unicode simple case folding of each character.
// Parts are split at : and , after folding, and trimmed of ASCII space, tab, CR and LF.
std::string fold_label_text(std::string_view text);

class LabelScheme {
 public:
  struct Name {
    std::string written;
    std::string folded;
    int parent = -1;  // groups only
  };

  // Each throws LabelError for a name that is empty, repeated, or contains : or ,
  void add_level(std::string_view name);
  void add_catalog(std::string_view name);
  int add_group(std::string_view name, int parent);

  const std::vector<Name>& levels() const { return levels_; }
  const std::vector<Name>& catalogs() const { return catalogs_; }
  const std::vector<Name>& groups() const { return groups_; }

  // A blank catalog or group part is an empty list. An unknown name, a blank level, a blank item in a list
  // or a fourth part throws LabelError, which names the cause and suggests a near name.
  Label parse(std::string_view text) const;
  std::string text(const Label& label) const;

  bool reads(const Label& clearance, const Label& label) const;
  // The clearance's groups and all their descendants, sorted.
  std::vector<int> groups_reached(const Label& clearance) const;

  // The arguments for SQL's translate() that fold, after NFKC, every character that could match a name here.
  struct CaseMap {
    std::string from;
    std::string to;
  };
  CaseMap case_map() const;

 private:
  using Index = std::unordered_map<std::string, int>;
  std::vector<Name> levels_, catalogs_, groups_;
  Index level_index_, catalog_index_, group_index_;
};

}  // namespace trias::policy
