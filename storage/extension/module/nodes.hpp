// PostgreSQL's trees and lists, without its casts.
#pragma once

#include "storage/extension/module/postgres.hpp"

extern "C" {
#include <nodes/makefuncs.h>
#include <nodes/nodeFuncs.h>
#include <nodes/parsenodes.h>
}

// Null unless the node is of that type.
#define NODE_IF(type, node) (trias::extension::if_tagged<type>(node, T_##type))

namespace trias::extension {

template <typename T>
T* if_tagged(void* node, NodeTag tag) {
  return node != nullptr && nodeTag(node) == tag ? static_cast<T*>(node) : nullptr;
}

template <typename T>
Node* as_node(T* node) {
  return reinterpret_cast<Node*>(node);
}

inline Expr* as_expression(Node* node) { return reinterpret_cast<Expr*>(node); }

template <typename T>
T* copy_of(const T* node) {
  return static_cast<T*>(copyObjectImpl(node));
}

// For a range-based loop. It covers the items that the list had at the start.
template <typename T>
struct Each {
  struct Place {
    const List* list;
    int index;

    T* operator*() const { return static_cast<T*>(list_nth(list, index)); }
    void operator++() { ++index; }
    bool operator!=(const Place& other) const { return index != other.index; }
  };

  const List* list;

  Place begin() const { return {list, 0}; }
  Place end() const { return {list, list_length(list)}; }
};

// PostgreSQL declares its walkers' callbacks without parameters.
template <typename State>
auto as_walker(bool (*visit)(Node*, State*)) {
  return reinterpret_cast<bool (*)()>(reinterpret_cast<void (*)()>(visit));
}

// Visits the children of a query or an expression, until `visit` returns true.
template <typename State>
bool walk(Node* node, bool (*visit)(Node*, State*), State* state) {
  Query* query = NODE_IF(Query, node);
  return query != nullptr ? query_tree_walker(query, as_walker(visit), state, QTW_IGNORE_JOINALIASES)
                          : expression_tree_walker(node, as_walker(visit), state);
}

}  // namespace trias::extension
