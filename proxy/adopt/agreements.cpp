#include "proxy/adopt/agreements.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "proxy/adopt/documents.hpp"

namespace trias::proxy {
namespace {

constexpr const char* agreement_kind = "agreement";
constexpr std::int64_t agreement_seconds = std::int64_t{24} * 60 * 60;

std::string agreement_name(policy::AdminRole role, const std::string& subject) {
  return fmt::format("{} {}", policy::role_name(role), subject);
}

bool still_holds(const Store& store, const boost::json::value& agreement) {
  const std::optional<Account> giver = store.account(text_in(agreement, "account"));
  return giver && policy::role_name(giver->role) == text_in(agreement, "role") &&
         agreement.at("expires").as_int64() > std::time(nullptr);
}

}  // namespace

bool Agreements::concerns(policy::AdminRole role) const { return std::ranges::count(needed_, role) > 0; }

void Agreements::give(const Account& administrator) {
  for (const auto& [name, agreement] : read_documents(store_, agreement_kind)) {
    if (!still_holds(store_, agreement)) store_.remove_document(agreement_kind, name);
  }
  write_document(store_, agreement_kind, agreement_name(administrator.role, subject_),
                 {{"account", administrator.name},
                  {"role", policy::role_name(administrator.role)},
                  {"expires", std::time(nullptr) + agreement_seconds}});
}

std::vector<policy::AdminRole> Agreements::awaited() const {
  const auto given = read_documents(store_, agreement_kind);
  std::vector<policy::AdminRole> missing = needed_;
  std::erase_if(missing, [&](policy::AdminRole role) {
    const auto found = given.find(agreement_name(role, subject_));
    return found != given.end() && still_holds(store_, found->second);
  });
  return missing;
}

void Agreements::spend() {
  for (const policy::AdminRole role : needed_)
    store_.remove_document(agreement_kind, agreement_name(role, subject_));
}

int Agreements::withdraw(Store& store, policy::AdminRole role) {
  int count = 0;
  for (const auto& [name, agreement] : read_documents(store, agreement_kind)) {
    if (text_in(agreement, "role") != policy::role_name(role)) continue;
    count += still_holds(store, agreement) ? 1 : 0;
    store.remove_document(agreement_kind, name);
  }
  return count;
}

}  // namespace trias::proxy
