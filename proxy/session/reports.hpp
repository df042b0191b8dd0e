// Keeps hidden values out of the engine's errors and notices.
#pragma once

#include "proxy/session/statement.hpp"
#include "proxy/wire/message.hpp"

namespace trias::proxy {

struct ReportSource {
  Execution* execution;            // null between statements, as at a commit
  const policy::Catalog* catalog;  // null in a database that has no protected tables
  bool is_internal;                // raised by Trias's own SQL
  bool is_utf8;                    // whether the client reads UTF-8
};

// Gives the error that the client is to see, and records it in the audit log.
wire::Report screen_error(wire::Report error, const ReportSource& source);
bool may_pass_notice(const wire::Report& notice, const ReportSource& source);
// What the client is to see of a notice from an account statement, which Trias runs in its own words.
std::optional<wire::Report> notice_on_roles(const wire::Report& notice, const ReportSource& source);

}  // namespace trias::proxy
