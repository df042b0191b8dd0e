// The options of a COPY statement that decide how its data is spelled.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "policy/sql/node.hpp"

namespace trias::policy {

enum class CopyFormat : std::uint8_t { text, csv, binary };

struct CopyOptions {
  CopyFormat format = CopyFormat::text;
  char delimiter = '\t';
  std::string null = "\\N";
  char quote = '"';
  char escape = '"';
  bool header = false;
  // By position in the copied columns; false past the end.
  std::vector<bool> force_quote;
  std::vector<bool> force_null;
  std::vector<bool> force_not_null;
};

// `column_names` are the copied columns, in order. Throws PostgreSQL's own error for options that it
// rejects, and 0A000 for an ENCODING other than UTF8.
CopyOptions read_copy_options(Node copy_statement, const std::vector<std::string>& column_names);

}  // namespace trias::policy
