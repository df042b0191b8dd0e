// Certificate authorities, and the check of a client's certificate against them.
#pragma once

#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

struct x509_store_st;

namespace trias::proxy {

struct UnsoundCertificate : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Authorities {
 public:
  // Both files are PEM, and `crl_file` may be empty. Throws std::runtime_error naming one that is of no use.
  Authorities(const std::filesystem::path& ca_file, const std::filesystem::path& crl_file);

  // The common name in a client's certificate. `chain` is what the client sent, as DER, its own first.
  // Throws UnsoundCertificate.
  std::string holder_of(const std::vector<std::string>& chain) const;

 private:
  std::shared_ptr<x509_store_st> store_;
};

}  // namespace trias::proxy
