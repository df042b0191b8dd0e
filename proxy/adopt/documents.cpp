#include "proxy/adopt/documents.hpp"

#include <fmt/core.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <stdexcept>

namespace trias::proxy {
namespace {

constexpr int document_format = 1;

}  // namespace

std::map<std::string, boost::json::object> read_documents(const Store& store, const std::string& kind) {
  std::map<std::string, boost::json::object> found;
  for (const auto& [name, text] : store.documents(kind)) {
    found[name] = boost::json::parse(text).as_object();
    if (found[name]["version"] != document_format)
      throw std::runtime_error(fmt::format("the record of an {} was written by a newer Trias", kind));
  }
  return found;
}

void write_document(Store& store, const std::string& kind, const std::string& name,
                    boost::json::object document) {
  document["version"] = document_format;
  store.put_document(kind, name, boost::json::serialize(document));
}

}  // namespace trias::proxy
