// Takes typed values out of a YAML tree. A fault is recorded and reading goes on, so one run reports them
// all.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/model/policy.hpp"
#include "policy/model/yaml_tree.hpp"

namespace trias::policy {

constexpr std::size_t max_policy_problems = 100;

// The entries of a map whose keys are fixed.
struct Fields {
  std::vector<YamlEntry> entries;
  bool faulty = false;  // a key was left out for a fault, so that its absence proves nothing

  // The key's value, or null.
  const YamlNode* operator[](std::string_view key) const;
};

// `what` names the value in messages. A function that meets a fault returns nothing, or what else was sound.
class Reader {
 public:
  explicit Reader(std::string_view file) : file_(file) {}

  // Throws PolicyError once there are too many problems to be of use.
  void report(Place place, std::string message, std::string help = {});
  // Throws PolicyError if anything was reported.
  void finish();

  // Null counts as an empty map or list, and a single text as a list of one.
  std::vector<YamlEntry> entries(const YamlNode* node, std::string_view what);
  Fields fields(const YamlNode& node, std::string_view what, const std::vector<std::string>& keys);
  std::vector<const YamlNode*> texts(const YamlNode* node, std::string_view what);

  bool is_text(const YamlNode& node, std::string_view what);
  bool flag(const YamlNode* node, std::string_view what);
  // The position of the node's text among the choices.
  std::optional<std::size_t> choice(const YamlNode& node, std::string_view what,
                                    const std::vector<std::string>& choices);

  std::optional<std::string> column_name(const YamlNode& node);
  std::optional<ObjectName> object_name(const YamlNode& node, std::string_view what);

 private:
  std::string_view file_;
  std::vector<Problem> problems_;
};

}  // namespace trias::policy
