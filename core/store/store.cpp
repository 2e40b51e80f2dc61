#include "core/store/store.hpp"

namespace bivy {

bool Query::matches(const Record& record) const {
  return (namespaceName.empty() || namespaceName == record.namespaceName()) &&
         (phases.empty() ? record.status.live() : std::ranges::count(phases, record.phase()) > 0) &&
         std::ranges::includes(record.requests.document.metadata.labels, labels) &&
         (!overdueAt || (!record.deletion() && record.status.overdue(*overdueAt)));
}

std::map<Phase, std::int64_t> Store::countLive(const std::string& namespaceName) {
  std::map<Phase, std::int64_t> counts;
  for (const auto& record : list({namespaceName})) ++counts[record.phase()];
  return counts;
}

void Store::snapshot(const std::function<void()>& read) {
  std::ignore = atomically([&] {
    read();
    return Result<>();
  });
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
