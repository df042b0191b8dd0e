// What the engine comes with, and which of it clients may not use.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "policy/sql/mentions.hpp"

namespace trias::policy {

struct Builtins {
  static const char* const query;  // gives the description that the constructor reads
  Builtins() = default;
  explicit Builtins(std::string_view description);

  NameSet functions;
  NameSet volatile_functions;
  NameSet user_settings;  // that any role may set
  // Of the system catalogs whose values Trias changes.
  std::map<std::string, std::vector<std::string>, std::less<>> catalog_columns;
  std::string columns_view;  // the definition of information_schema.columns

  bool has_side_effects(std::string_view function) const;
};

// Runs SQL text, or reads tables, files or pages by name. Closed in every database.
bool is_closed_function(std::string_view name);
// Shows counts or locks of hidden rows, or does the above from an extension. Closed in a protected database.
bool is_revealing_function(std::string_view name);
bool is_safe_extension(std::string_view name);
// The only functions open to the protocol's fast path: those of large objects, less import and export.
bool is_open_to_fast_path(std::uint32_t function);

}  // namespace trias::policy
