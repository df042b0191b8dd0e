#include "proxy/adopt/ledger.hpp"

#include <fmt/core.h>

#include "proxy/adopt/documents.hpp"
#include "proxy/wire/scram.hpp"

namespace trias::proxy {
namespace {

constexpr const char* adoption_kind = "adoption";
constexpr const char* release_kind = "release";
constexpr int most_adopted_iterations = 100'000;  // the admin API repeats them at every login

AdoptedRole role_from(const boost::json::value& entry) {
  AdoptedRole role{.oid = entry.at("oid").to_number<std::uint32_t>(),
                   .name = text_in(entry, "name"),
                   .valid_until = entry.at("valid_until").as_int64(),
                   .track_activities = text_in(entry, "track_activities")};
  if (!entry.at("password").is_null()) role.password = text_in(entry, "password");
  return role;
}

bool is_pending(const boost::json::object& entry) { return entry.contains("transaction"); }

}  // namespace

std::string AdoptedRole::verifier() const {
  const auto parsed = wire::Verifier::parse(password.value_or(""));
  return parsed && parsed->iterations <= most_adopted_iterations ? password.value_or("") : "";
}

void Ledger::enter(const std::string& transaction, const std::string& database,
                   const std::vector<AdoptedRole>& roles, const boost::json::array& moves) {
  boost::json::array listed;
  for (const AdoptedRole& role : roles) {
    listed.push_back(
        boost::json::object{{"oid", role.oid},
                            {"name", role.name},
                            {"password", role.password ? boost::json::value(*role.password) : nullptr},
                            {"valid_until", role.valid_until},
                            {"track_activities", role.track_activities}});
  }
  const auto earlier = jurisdiction_.store.documents(adoption_kind);
  const std::string number =
      fmt::format("{:09}", earlier.empty() ? 1 : std::stoi(earlier.rbegin()->first) + 1);
  write_document(jurisdiction_.store, adoption_kind, number,
                 {{"transaction", transaction}, {"database", database}, {"roles", listed}, {"moves", moves}});
}

std::string Ledger::fate_of(const std::string& transaction) const {
  try {
    return jurisdiction_.maintenance.query("SELECT txid_status($1)", {transaction}).at(0).at(0);
  } catch (const EngineError& error) {
    if (error.sqlstate != "22023") throw;
    return "aborted";  // the engine crashed before it had written anything of it
  }
}

void Ledger::settle() {
  Store& store = jurisdiction_.store;
  for (auto& [number, entry] : read_documents(store, adoption_kind)) {
    if (!is_pending(entry)) continue;
    const std::string fate = fate_of(text_in(entry, "transaction"));
    if (fate == "aborted") store.remove_document(adoption_kind, number);
    if (fate == "aborted" || fate == "in progress") continue;
    for (const boost::json::value& listed : entry.at("roles").as_array()) {
      const AdoptedRole role = role_from(listed);
      if (store.account(role.name).value_or(Account()).role_oid == role.oid) continue;
      store.put_account({.name = role.name,
                         .role_oid = role.oid,
                         .verifier = role.verifier(),
                         .valid_until = role.valid_until});
    }
    entry.erase("transaction");
    write_document(store, adoption_kind, number, entry);
  }
}

std::map<std::uint32_t, AdoptedRole> Ledger::roles() const {
  std::map<std::uint32_t, AdoptedRole> all;
  for (const auto& [number, entry] : read_documents(jurisdiction_.store, adoption_kind)) {
    for (const boost::json::value& listed : entry.at("roles").as_array()) {
      const AdoptedRole role = role_from(listed);
      all[role.oid] = role;
    }
  }
  return all;
}

boost::json::array Ledger::moves(const std::string& database) const {
  boost::json::array all;
  for (const auto& [number, entry] : read_documents(jurisdiction_.store, adoption_kind)) {
    const boost::json::array& moves = entry.at("moves").as_array();
    if (text_in(entry, "database") == database) all.insert(all.end(), moves.begin(), moves.end());
  }
  return all;
}

policy::NameSet Ledger::databases() const {
  policy::NameSet names;
  for (const auto& [number, entry] : read_documents(jurisdiction_.store, adoption_kind))
    names.insert(text_in(entry, "database"));
  return names;
}

void Ledger::forget_moves(const std::string& database) {
  for (auto& [number, entry] : read_documents(jurisdiction_.store, adoption_kind)) {
    if (text_in(entry, "database") != database) continue;
    entry["moves"].emplace_array();
    write_document(jurisdiction_.store, adoption_kind, number, entry);
  }
}

void Ledger::close() {
  write_document(jurisdiction_.store, release_kind, "engine", {});
  for (const auto& [number, text] : jurisdiction_.store.documents(adoption_kind))
    jurisdiction_.store.remove_document(adoption_kind, number);
}

bool is_released(const Store& store) { return !store.documents(release_kind).empty(); }

void settle_adoptions(Jurisdiction& jurisdiction) {
  jurisdiction.change_accounts([&](Store&) { Ledger(jurisdiction).settle(); });
}

}  // namespace trias::proxy
