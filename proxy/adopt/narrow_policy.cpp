#include "proxy/adopt/narrow_policy.hpp"

#include <yaml-cpp/emitter.h>

#include "policy/model/reader.hpp"

namespace trias::proxy {
namespace {

using policy::YamlNode;

void emit_node(YAML::Emitter& out, const YamlNode& node) {
  if (node.kind == YamlNode::Kind::null) out << YAML::Null;
  if (node.kind == YamlNode::Kind::text) out << (node.quoted ? YAML::DoubleQuoted : YAML::Auto) << node.text;
  if (node.kind == YamlNode::Kind::list) {
    out << YAML::BeginSeq;
    for (const YamlNode* item : node.items) emit_node(out, *item);
    out << YAML::EndSeq;
  }
  if (node.kind != YamlNode::Kind::map) return;
  out << YAML::BeginMap;
  for (const policy::YamlEntry& entry : node.entries) {
    emit_node(out, *entry.key);
    emit_node(out, *entry.value);
  }
  out << YAML::EndMap;
}

}  // namespace

std::string policy_without(const std::string& text, const std::string& database, bool is_default) {
  constexpr std::string_view file = "the policy in force";
  const policy::YamlTree tree(text, file);
  policy::Reader reader(file);
  YAML::Emitter out;
  out << YAML::BeginMap;
  for (const policy::YamlEntry& entry : tree.root().entries) {
    YamlNode section = *entry.value;
    if (entry.key->text == "tables" || entry.key->text == "routines") {
      std::erase_if(section.entries, [&](const policy::YamlEntry& each) {
        const std::string home = reader.object_name(*each.key, "object").value().database;
        return home.empty() ? is_default : home == database;
      });
    }
    emit_node(out, *entry.key);
    emit_node(out, section);
  }
  out << YAML::EndMap;
  return std::string(out.c_str()) + "\n";
}

}  // namespace trias::proxy
