// JSON Lines that can be checked with nothing but the public key. The lines have a chain of their own, so an
// export of only some records verifies too.
#pragma once

#include <istream>

#include "audit/verify/verify.hpp"

namespace trias::audit {

class ExportWriter {
 public:
  // Appends to `out`. A record is held back until the next one shows that it is not the last.
  void add(const Record& record, std::string& out);
  // The last line also says what the export is of. With no key it stays unsigned, and won't verify.
  void finish(std::string_view query, Time time, const crypto::SigningKey* key, std::string& out);

 private:
  void append_held(std::string& out);

  crypto::HashChain chain_;
  std::string held_;  // without its closing brace
  std::uint64_t records_ = 0;
};

Verification verify_export(std::istream& lines, std::string_view public_key);

}  // namespace trias::audit
