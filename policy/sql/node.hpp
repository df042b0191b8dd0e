// A read-only view of JSON: libpg_query's parse trees, and the engine's description of its catalog.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace boost::json {
class value;
}

namespace trias::policy {

// Asking an absent node for anything gives another absent node or an empty value.
class Node {
 public:
  Node() = default;
  // {"SelectStmt": {...}} becomes the inner object, with that type.
  explicit Node(const boost::json::value* value);

  explicit operator bool() const { return value_ != nullptr; }
  // Nodes are equal if they are the same part of one document.
  bool operator==(const Node& other) const { return value_ == other.value_; }
  bool operator<(const Node& other) const { return std::less<>()(value_, other.value_); }
  // Empty for a field that can only have one type, which libpg_query leaves unnamed.
  std::string_view type() const { return type_; }
  bool is(std::string_view type) const { return type_ == type; }

  Node operator[](std::string_view field) const;
  std::string_view text() const;  // of a JSON string or a String node
  std::int64_t integer() const;
  bool flag() const;
  std::vector<Node> items() const;  // of a JSON array or a List node
  std::vector<std::string> texts() const;

  // Array items come with an empty field name.
  void for_each_child(const std::function<void(std::string_view field, Node child)>& visit) const;
  // Visits this node and all below it.
  void for_each_descendant(const std::function<void(Node)>& visit) const;

 private:
  const boost::json::value* value_ = nullptr;
  std::string_view type_;
};

// Owns what its nodes refer to.
class Document {
 public:
  explicit Document(std::string_view json);
  Node root() const { return Node(value_.get()); }

 private:
  std::shared_ptr<const boost::json::value> value_;
};

}  // namespace trias::policy
