// A record as `audit search --format json` prints it.
#pragma once

#include "audit/format/terms.hpp"

namespace trias::audit {

// One object, which starts with `{"seq":` and has no line break.
void append_json(std::string& out, const Record& record);
std::string to_json(const Record& record);

// In quotes. Bytes that are not UTF-8 become U+FFFD, and what a terminal would act on or hide is escaped.
void append_json_text(std::string& out, std::string_view text);

}  // namespace trias::audit
