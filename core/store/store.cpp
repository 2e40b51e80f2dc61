#include "core/store/store.hpp"

namespace bivy {

bool Query::matches(const Record& record) const {
  return (namespaceName.empty() || namespaceName == record.namespaceName()) &&
         (phases.empty() ? record.status.live() : std::ranges::count(phases, record.phase()) > 0) &&
         (name.empty() || name == record.name()) && record.hasLabels(labels) &&
         (!overdueAt || (!record.deletion() && record.status.overdue(*overdueAt)));
}

std::map<Phase, std::int64_t> Store::countLive(const std::string& namespaceName) {
  std::map<Phase, std::int64_t> counts;
  for (const auto& record : list({namespaceName})) ++counts[record.phase()];
  return counts;
}

void Store::commit(const std::function<void()>& work) {
  std::ignore = atomically([&] {
    work();
    return Result<>();
  });
}

bool Store::any(const Query& query) {
  bool found = false;
  scan(query, [&](const Record& /*record*/, std::int64_t /*position*/) {
    found = true;
    return false;
  });
  return found;
}

std::vector<Record> Store::list(const Query& query) {
  std::vector<Record> records;
  scan(query, [&](Record record, std::int64_t /*position*/) {
    records.push_back(std::move(record));
    return true;
  });
  return records;
}

}  // namespace bivy
