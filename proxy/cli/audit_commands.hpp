// `trias audit`, for the log. Each prints its result, and throws if it fails.
#pragma once

#include <optional>

#include "proxy/cli/login.hpp"
#include "proxy/cli/output.hpp"

namespace trias::proxy {

struct ReviewOptions {
  std::vector<std::string> query;  // the arguments that it was given as
  std::optional<std::int64_t> limit;
  bool follow = false;
  std::string export_format = "jsonl";
};

void audit_search(const LoginOptions& login, const ReviewOptions& options, Format format);
void audit_tail(const LoginOptions& login, const ReviewOptions& options, Format format);
void audit_report(const LoginOptions& login, const ReviewOptions& options, Format format);
void audit_export(const LoginOptions& login, const ReviewOptions& options);

// Any of them may be empty.
struct VerifyOptions {
  std::string file;
  std::string public_key;  // or the name of a file that holds it
  std::string checkpoint;  // a file's name
};

void audit_verify(const LoginOptions& login, const VerifyOptions& options, Format format);
void audit_checkpoint(const LoginOptions& login);
void audit_key(const LoginOptions& login);

}  // namespace trias::proxy
