#include "proxy/engine/absence.hpp"

#include <mutex>
#include <set>

namespace trias::proxy {
namespace {

std::mutex absences_mutex;
std::multiset<std::string> absences;
std::multiset<std::string> visits;

}  // namespace

Absence::Absence(std::string database) : database_(std::move(database)) {
  const std::lock_guard lock(absences_mutex);
  absences.insert(database_);
}

Absence::~Absence() {
  const std::lock_guard lock(absences_mutex);
  absences.erase(absences.find(database_));
}

bool Absence::try_to_enter(const std::string& database) {
  const std::lock_guard lock(absences_mutex);
  if (absences.contains(database)) return false;
  visits.insert(database);
  return true;
}

void Absence::leave(const std::string& database) {
  const std::lock_guard lock(absences_mutex);
  visits.extract(database);
}

bool Absence::is_visited(const std::string& database) {
  const std::lock_guard lock(absences_mutex);
  return visits.contains(database);
}

}  // namespace trias::proxy
