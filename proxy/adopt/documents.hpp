// The JSON documents that adoption and release keep in the control store.
#pragma once

#include <boost/json/object.hpp>
#include <map>
#include <string>

#include "proxy/control/store.hpp"

namespace trias::proxy {

// By name. Throws std::runtime_error for one of another format.
std::map<std::string, boost::json::object> read_documents(const Store& store, const std::string& kind);
void write_document(Store& store, const std::string& kind, const std::string& name,
                    boost::json::object document);

inline std::string text_in(const boost::json::value& object, std::string_view key) {
  return std::string(object.at(key).as_string());
}

}  // namespace trias::proxy
