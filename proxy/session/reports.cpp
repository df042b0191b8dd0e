#include "proxy/session/reports.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "policy/sql/syntax.hpp"

namespace trias::proxy {
namespace {

using policy::is_one_of;

bool is_beyond_ascii(char byte) { return static_cast<unsigned char>(byte) > 0x7F; }

wire::Report report_of(const policy::Refusal& refusal, const ReportSource& source) {
  std::string message = refusal.what();
  std::string hint = refusal.hint;
  if (!source.is_utf8) {
    for (std::string* text : {&message, &hint}) std::ranges::replace_if(*text, is_beyond_ascii, '?');
  }
  wire::Report report("ERROR", refusal.sqlstate, message, hint);
  if (refusal.offset) {
    const Statement& statement = *source.execution->statement;
    report.set('P', std::to_string(statement.position.written +
                                   policy::character_offset(statement.text, *refusal.offset) + 1));
  }
  // Drivers know by this field that preparing the statement again will help.
  if (message == "cached plan must not change result type") report.set('R', "RevalidateCachedQuery");
  // Other messages, such as a syntax error's, may quote a value.
  source.execution->fail(refusal.sqlstate,
                         is_one_of(refusal.sqlstate, {"42501", "0A000"}) ? refusal.what() : "");
  return report;
}

const policy::Refusal* hidden_column(const wire::Report& error, const policy::Plan& plan) {
  if (!is_one_of(error.get('C'), {"42703", "42702"})) return nullptr;
  const std::string_view message = error.get('M');
  for (const auto& [name, refusal] : plan.hidden) {
    for (const std::string& form : {fmt::format("\"{}\"", name), fmt::format(".{} ", name)}) {
      if (message.contains(form)) return &refusal;
    }
  }
  return nullptr;
}

void restore_position(wire::Report& error, const Statement& statement) {
  const std::string_view field = error.get('P');
  std::size_t position = 0;
  if (std::from_chars(field.data(), field.data() + field.size(), position).ec != std::errc() ||
      position <= statement.position.sent)
    return;
  position -= statement.position.sent;
  if (const auto& edited = statement.decision.edited) {
    const std::size_t original = edited->original_offset(policy::byte_offset(edited->text, position - 1));
    position = policy::character_offset(statement.text, original) + 1;
  }
  error.set('P', std::to_string(statement.position.written + position));
}

void conceal_staging(wire::Report& error, const policy::Staging& staging, bool is_utf8) {
  if (error.get('C') == "25006") error.set('M', "cannot execute COPY FROM in a read-only transaction");
  std::string context(error.get('W'));
  const std::size_t name = context.find(policy::Staging::name);
  if (name == std::string::npos || (!is_utf8 && std::ranges::any_of(staging.table, is_beyond_ascii))) return;
  error.set('W', context.replace(name, policy::Staging::name.size(), staging.table));
}

// A cascade or a deferred check can fail on a protected table that the statement doesn't name.
bool may_describe_protected_row(const wire::Report& error, const policy::Catalog& catalog) {
  const std::string_view text = error.get('M');
  return catalog.is_sensitive(error.get('t')) || std::ranges::any_of(text, is_beyond_ascii) ||
         std::ranges::any_of(catalog.relations, [&](const auto& entry) {
           return text.contains(fmt::format("\"{}\"", entry.first));
         });
}

// An approved statement reads every row, so only errors that speak of the schema may keep their words.
wire::Report without_values(wire::Report error, const policy::Plan& plan) {
  const std::string_view kind = error.get('C').substr(0, 2);
  const bool looks_up_values = std::ranges::any_of(plan.names, [](const std::string& name) {
    return name.starts_with("reg") || name.starts_with("to_reg");
  });
  const bool speaks_of_schema =
      is_one_of(kind, {"0A", "23", "25", "2B", "3F", "40", "42", "53", "55", "57"}) &&
      error.get('W').empty() && !looks_up_values;
  if (!error.get('P').empty() || (speaks_of_schema && kind == "2B")) return error;
  if (!speaks_of_schema) {
    return {error.get('V'), error.get('C'),
            fmt::format("the approved statement failed with SQLSTATE {}", error.get('C')),
            "The engine's message is withheld, since it could show a protected value."};
  }
  error.remove("D");
  return error;
}

}  // namespace

wire::Report screen_error(wire::Report error, const ReportSource& source) {
  Execution* execution = source.execution;
  const bool is_fatal = error.get('V') != "ERROR";
  if (execution != nullptr && !is_fatal) {
    if (execution->refusal) return report_of(*execution->refusal, source);
    if (const policy::Refusal* refusal = hidden_column(error, execution->subject->plan()))
      return report_of(*refusal, source);
  }
  const bool is_refusal = error.get('n') == "trias_policy";
  if (is_refusal) error.remove("nWFLR");
  // The context of Trias's own SQL can hold its parameters.
  if (source.is_internal) error.remove("WPpq");
  if (execution != nullptr) {
    if (const auto& staging = execution->plan().staging) conceal_staging(error, *staging, source.is_utf8);
    execution->fail(error.get('C'), is_refusal ? "refused by the policy, in the engine" : "");
    restore_position(error, *execution->statement);
    if (execution->plan().approved && !is_refusal) return without_values(std::move(error), execution->plan());
  }
  const bool shows_row = is_one_of(error.get('C').substr(0, 2), {"23", "44"});
  if (shows_row && source.catalog != nullptr && may_describe_protected_row(error, *source.catalog))
    error.remove("D");
  return error;
}

std::optional<wire::Report> notice_on_roles(const wire::Report& notice, const ReportSource& source) {
  if (!source.is_internal || source.execution == nullptr ||
      source.execution->plan().route != policy::Route::roles ||
      !is_one_of(notice.get('V'), {"NOTICE", "WARNING"}))
    return std::nullopt;
  // Its context would quote the script, with the role's secret.
  return wire::Report(notice.get('V'), notice.get('C'), notice.get('M'));
}

bool may_pass_notice(const wire::Report& notice, const ReportSource& source) {
  if (source.is_internal) return false;
  if (source.catalog == nullptr) return true;
  // At these levels the engine will print plans, with their estimates.
  if (is_one_of(notice.get('V'), {"LOG", "DEBUG"})) return false;
  if (source.execution == nullptr) return true;
  const policy::Plan& plan = source.execution->plan();
  return !(plan.quiet && notice.get('V') == "INFO") && !(plan.approved && !notice.get('W').empty());
}

}  // namespace trias::proxy
