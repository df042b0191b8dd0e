#include "policy/sql/node.hpp"

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>

namespace trias::policy {

namespace json = boost::json;

Node::Node(const json::value* value) : value_(value != nullptr && !value->is_null() ? value : nullptr) {
  const json::object* object = value_ != nullptr ? value_->if_object() : nullptr;
  if (object == nullptr || object->size() != 1) return;
  const std::string_view key = object->begin()->key();
  if (key.empty() || key[0] < 'A' || key[0] > 'Z') return;
  type_ = key;
  value_ = &object->begin()->value();
}

Node Node::operator[](std::string_view field) const {
  const json::object* object = value_ != nullptr ? value_->if_object() : nullptr;
  return object != nullptr ? Node(object->if_contains(field)) : Node();
}

std::string_view Node::text() const {
  if (is("String")) return (*this)["sval"].text();
  return value_ != nullptr && value_->is_string() ? std::string_view(value_->get_string())
                                                  : std::string_view();
}

std::int64_t Node::integer() const {
  return value_ != nullptr && value_->is_int64() ? value_->get_int64() : 0;
}

bool Node::flag() const { return value_ != nullptr && value_->is_bool() && value_->get_bool(); }

std::vector<Node> Node::items() const {
  if (is("List")) return (*this)["items"].items();
  std::vector<Node> nodes;
  if (value_ == nullptr || !value_->is_array()) return nodes;
  nodes.reserve(value_->get_array().size());
  for (const json::value& item : value_->get_array()) nodes.emplace_back(&item);
  return nodes;
}

std::vector<std::string> Node::texts() const {
  std::vector<std::string> all;
  for (const Node& item : items()) all.emplace_back(item.text());
  return all;
}

void Node::for_each_child(const std::function<void(std::string_view, Node)>& visit) const {
  if (value_ == nullptr) return;
  if (const json::array* array = value_->if_array()) {
    for (const json::value& item : *array) visit({}, Node(&item));
  } else if (const json::object* object = value_->if_object()) {
    for (const auto& field : *object) {
      if (field.value().is_structured()) visit(field.key(), Node(&field.value()));
    }
  }
}

void Node::for_each_descendant(const std::function<void(Node)>& visit) const {
  if (value_ == nullptr) return;
  visit(*this);
  for_each_child([&](std::string_view, Node child) { child.for_each_descendant(visit); });
}

Document::Document(std::string_view json) {
  json::parse_options options;
  options.max_depth = 200'000;        // the SQL was held to its own nesting limit before it was parsed
  options.allow_invalid_utf8 = true;  // an SQL_ASCII database takes any bytes
  value_ = std::make_shared<const json::value>(
      json::parse(json, json::make_shared_resource<json::monotonic_resource>(), options));
}

}  // namespace trias::policy
