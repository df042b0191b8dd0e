// Shows clients the system catalogs as they would be without Trias, so that tools neither list nor dump its
// objects. This guards nothing: a read that no subquery can stand in for sees the catalog as it is.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "policy/rewrite/rewrite.hpp"

namespace trias::policy {

// A condition in SQL. Until it holds, a schema named trias is someone else's.
inline constexpr std::string_view is_installed_sql =
    "EXISTS (SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace s ON s.oid "
    "OPERATOR(pg_catalog.=) relnamespace WHERE relname OPERATOR(pg_catalog.=) 'bindings' AND s.nspname "
    "OPERATOR(pg_catalog.=) 'trias_private')";

// Whether a relation of this name, in pg_catalog or information_schema, could list one of Trias's objects.
bool may_show_own_objects(std::string_view name);

// The SQL before and after the relation's name, in a subquery that stands in for it.
std::optional<std::pair<std::string, std::string>> system_catalog_stand_in(const Rewrite& rewrite,
                                                                           const Use& use);

}  // namespace trias::policy
