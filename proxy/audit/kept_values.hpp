// A statement's literals and parameters, sealed for its audit record.
#pragma once

#include <boost/json/object.hpp>
#include <string>
#include <string_view>

#include "crypto/sealing.hpp"
#include "proxy/control/secrets.hpp"

namespace trias::proxy {

class KeptValues {
 public:
  explicit KeptValues(const Secrets& secrets);

  // `bind` is the body of its Bind message, if it had one.
  std::string seal(std::string_view statement, std::string_view bind) const;
  // Gives `statement`, `parameters` and `cut`. Throws crypto::OpenError.
  boost::json::object open(std::string_view sealed) const;

 private:
  crypto::ColumnKey key_;
};

// What the policy lists under `approved` to let one record's values be opened.
std::string opening_digest(std::uint64_t sequence, std::string_view sealed);

}  // namespace trias::proxy
