// The SQL that conversions run, put together from the files in this folder.
#pragma once

#include <string>
#include <vector>

#include "proxy/convert/conversion.hpp"

namespace trias::proxy::convert {

// Of what shadows.sql stores. Work in another format is discarded.
inline constexpr int work_format = 2;

// The changes as scope.sql takes them, numbered by their positions.
std::string changes_json(const std::vector<ColumnChange>& changes);

// Takes changes_json as $1. Gives a change's number, the object and the reason.
std::string obstacles_query();
std::string install_script();
std::string discard_script();

}  // namespace trias::proxy::convert
