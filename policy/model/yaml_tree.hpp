// A YAML document as plain text, lists and maps. Nothing is converted, so `no` and `010` stay as written.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "policy/model/policy.hpp"

namespace trias::policy {

constexpr std::size_t max_policy_bytes = std::size_t{16} << 20U;
// These three count an alias as a copy of what it names, so they bound any walk over the tree.
constexpr std::size_t max_yaml_depth = 200;
constexpr std::size_t max_yaml_values = 2'000'000;
constexpr std::size_t max_yaml_text_bytes = std::size_t{64} << 20U;

struct YamlNode;

struct YamlEntry {
  const YamlNode* key;
  const YamlNode* value;
};

struct YamlNode {
  enum class Kind : std::uint8_t { null, text, list, map };
  Kind kind = Kind::null;
  bool quoted = false;
  Place place;  // of a map's null value, that of its key
  std::string text;
  std::vector<const YamlNode*> items;
  std::vector<YamlEntry> entries;  // with merge keys applied and repeated keys kept
};

class YamlTree {
 public:
  // Throws PolicyError unless the text is one well-formed UTF-8 document within the limits.
  YamlTree(std::string_view text, std::string_view file);
  YamlTree(const YamlTree&) = delete;
  YamlTree& operator=(const YamlTree&) = delete;

  const YamlNode& root() const { return nodes_.front(); }

 private:
  std::deque<YamlNode> nodes_;
};

}  // namespace trias::policy
