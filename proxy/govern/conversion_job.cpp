#include "proxy/govern/conversion_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "policy/install/slots.hpp"
#include "policy/rewrite/viewer.hpp"
#include "proxy/govern/enforcement.hpp"

namespace trias::proxy {
namespace {

using namespace std::chrono_literals;

constexpr std::int32_t no_session = 0;  // in the place of a process id

// The tables, their partitions and the views over them.
policy::NameSet names_behind(const policy::Catalog& catalog, const std::vector<Misfit>& misfits) {
  std::set<std::uint32_t> oids;
  for (const Misfit& misfit : misfits) oids.insert(misfit.table->oid);
  const auto is_reached = [&](std::uint32_t oid) { return oids.contains(oid); };
  for (std::size_t known = 0; std::exchange(known, oids.size()) != oids.size();) {
    for (const auto& [oid, relation] : catalog.by_oid) {
      if (std::ranges::any_of(relation->parents, is_reached) ||
          std::ranges::any_of(relation->sources, is_reached))
        oids.insert(oid);
    }
  }
  policy::NameSet names;
  for (const std::uint32_t oid : oids) names.insert(catalog.find(oid)->name);
  return names;
}

}  // namespace

ConversionJob::ConversionJob(Jurisdiction& jurisdiction, const std::string& database, Report report)
    : jurisdiction_(jurisdiction),
      database_(jurisdiction.database(database)),
      connection_(jurisdiction.engine, database),
      report_(std::move(report)) {}

std::int32_t ConversionJob::process() {
  return std::stoi(connection_.run("SELECT pg_backend_pid()").at(0).at(0));
}

void ConversionJob::run() {
  for (;;) {
    database_->refresh();
    const std::shared_ptr<const Regime> regime = database_->regime();
    if (!regime->failure.empty()) throw EngineError("58000", regime->failure);
    if (!regime->catalog) return;
    const std::vector<Misfit> misfits = find_misfits(*regime->catalog, jurisdiction_.keys);
    if (misfits.empty()) break;
    convert(*regime, misfits);
  }
  Conversion::discard(connection_);
  // By its version, since DDL may meanwhile leave more.
  const auto dirty = connection_.run("SELECT conversions FROM trias_private.state WHERE needs_purge");
  if (dirty.empty()) return;
  purge_old_values(connection_);
  connection_.query("UPDATE trias_private.state SET needs_purge = false WHERE conversions = $1", dirty[0]);
}

void ConversionJob::convert(const Regime& regime, const std::vector<Misfit>& misfits) {
  Slots slots(connection_, jurisdiction_.keys);
  slots.deliver_keys();
  std::vector<ColumnChange> changes;
  std::vector<std::string> names;
  for (const Misfit& misfit : misfits) {
    changes.push_back(slots.change_for(*regime.catalog, misfit));
    names.push_back(policy::column_display(*misfit.table, *misfit.column));
  }
  status_.columns = fmt::format("{}", fmt::join(names, ", "));
  report_(status_);
  Conversion conversion(connection_, std::move(changes));
  for (auto pause = 20ms;; pause = std::min(2 * pause, 1000ms)) {
    conversion.catch_up([&](std::uint64_t done, std::uint64_t total) {
      status_.percent = static_cast<int>(100 * done / std::max<std::uint64_t>(total, 1));
      report_(status_);
    });
    if (try_cut_over(conversion, regime, misfits) != Outcome::again) break;
    status_.is_blocked = pause > 100ms;
    report_(status_);
    std::this_thread::sleep_for(pause);
  }
  status_.is_blocked = false;
}

ConversionJob::Outcome ConversionJob::try_cut_over(Conversion& conversion, const Regime& regime,
                                                   const std::vector<Misfit>& misfits) {
  Outcome outcome = Outcome::again;
  std::exception_ptr failure;
  try {
    outcome = cut_over(conversion, regime, misfits);
  } catch (const EngineError& error) {
    if (error.sqlstate != "55P03" && error.sqlstate != "40P01") failure = std::current_exception();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  if (outcome != Outcome::done && connection_.healthy()) connection_.run("ROLLBACK");
  database_->end_change(no_session);
  if (failure) std::rethrow_exception(failure);
  return outcome;
}

// A statement that was decided on for the old slots must never meet the new ones.
ConversionJob::Outcome ConversionJob::cut_over(Conversion& conversion, const Regime& regime,
                                               const std::vector<Misfit>& misfits) {
  Enforcement enforcement(connection_, jurisdiction_.secrets);
  enforcement.lock_schema();
  database_->await_adoption();
  if (database_->regime()->law != regime.law) return Outcome::outdated;
  const auto before = enforcement.describe(database_->binding(*regime.law));
  if (find_misfits(*before, jurisdiction_.keys) != misfits) return Outcome::outdated;

  const policy::NameSet names = names_behind(*before, misfits);
  database_->announce(no_session, names, nullptr, Flux::Holds::newcomers);
  if (!await_quiet(names)) {
    database_->announce(no_session, names, nullptr);
    if (!await_quiet(names)) return Outcome::again;
  }
  if (!conversion.cut_over()) return Outcome::again;
  database_->announce(no_session, names, nullptr);
  if (!jurisdiction_.roster.running(database_->name(), {names}).empty()) return Outcome::again;

  connection_.run(std::string(policy::conversion_script(true)).append(policy::row_types_script));
  const auto after = enforcement.describe(database_->binding(*regime.law));
  keep_approvals(*before, *after);
  connection_.run(install_tables(*after, policy::Install::repair).script);
  enforcement.commit();
  return Outcome::done;
}

bool ConversionJob::await_quiet(const policy::NameSet& names) const {
  const auto deadline = std::chrono::steady_clock::now() + 500ms;
  while (!jurisdiction_.roster.running(database_->name(), {names}).empty()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(2ms);
  }
  return true;
}

// What had to be made again has a new digest.
void ConversionJob::keep_approvals(const policy::Catalog& before, const policy::Catalog& after) const {
  std::set<CodeApproval> approvals;
  for (const policy::StoredCode& code : after.code) {
    const auto was = std::ranges::find(before.code, code.name, &policy::StoredCode::name);
    if (!code.approved && was != before.code.end() && was->approved)
      approvals.insert({database_->name(), code.digest});
  }
  if (!approvals.empty()) jurisdiction_.store.add_statement_approvals(approvals);
}

}  // namespace trias::proxy
