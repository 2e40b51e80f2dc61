#include "agents/client/records.hpp"

#include "agents/client/kubeconfig.hpp"
#include "agents/server/cli_view.hpp"
#include "core/manifest/names.hpp"

namespace bivy::client {
namespace {

constexpr Duration kKeepFor = 5s;
constexpr int kPageSize = 1000;

api::GetRequest requestFor(const std::string& uid) {
  api::GetRequest request;
  request.set_uid(uid);
  request.set_cli_view(true);
  return request;
}

}  // namespace

Record Records::take(const api::Resource& message) {
  auto view = readView<server::RecordView>(message.cli_view());
  Record record{view.uid, std::move(view.requests), std::move(view.status)};
  auto flags = settings_.allFlags;
  flags.insert(flags.end(), {"-n", record.namespaceName()});
  addTokenFlags(record.status.outputs, flags);
  known_[record.uid] = {record, Journal(std::move(view.parts)), std::move(view.observed),
                        clock_.now().boot};
  return record;
}

std::optional<Record> Records::fetch(api::GetRequest request) {
  request.set_cli_view(true);
  api::Resource out;
  const auto answer = connection_.call(&Stub::AsyncGet, request, out);
  // A namespace that the caller may not see comes as a violation, and is worth telling.
  if (answer.code == Code::NOT_FOUND && answer.refusal && answer.refusal->violations().empty()) {
    return std::nullopt;
  }
  Connection::require(answer);
  return take(out);
}

std::optional<Record> Records::get(const std::string& uid) {
  if (const auto known = known_.find(uid); known != known_.end()) {
    const auto& record = known->second.record;
    // A run stops its command at the expiry, which someone may have moved since.
    const bool expired = record.status.live() && record.status.overdue(connection_.serverNow());
    if (!expired && clock_.now().boot < known->second.readAt + kKeepFor) return record;
  }
  return fetch(requestFor(uid));
}

std::optional<Record> Records::latest(const std::string& namespaceName, const std::string& name) {
  if (!checkName(name)) return std::nullopt;
  api::GetRequest request;
  request.set_namespace_(namespaceName);
  request.set_name(name);
  return fetch(std::move(request));
}

std::vector<Record> Records::list(const Query& query, bool writable, bool firstOnly) {
  api::ListRequest request;
  request.set_namespace_(query.namespaceName.empty() ? "-" : query.namespaceName);
  request.set_name(query.name);
  request.mutable_labels()->insert(query.labels.begin(), query.labels.end());
  for (const auto phase : query.phases) request.add_phases(server::toApi<api::Phase>(phase));
  request.set_writable(writable);
  request.set_cli_view(true);
  request.set_page_size(firstOnly ? 1 : kPageSize);

  std::vector<Record> records;
  do {
    const auto page = connection_.ask(&Stub::AsyncList, request);
    for (const auto& message : page.resources()) records.push_back(take(message));
    request.set_page_token(page.next_page_token());
  } while (!firstOnly && !request.page_token().empty());
  return records;
}

Journal Records::journal(const std::string& uid) {
  return get(uid) ? known_.at(uid).journal : Journal();
}

std::vector<Event> Records::events(const Record& record) {
  api::ListEventsRequest request;
  request.set_uid(record.uid);
  request.set_page_size(kPageSize);
  std::vector<Event> events;
  do {
    const auto page = connection_.ask(&Stub::AsyncListEvents, request);
    for (const auto& message : page.events()) events.push_back(toEvent(message, record.name()));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return events;
}

Record Records::withSecrets(const std::string& uid) {
  auto request = requestFor(uid);
  request.set_show_secrets(true);
  return take(connection_.ask(&Stub::AsyncGet, request));
}

Result<cli::Observed> Records::observe(const std::string& uid) {
  auto request = requestFor(uid);
  request.set_refresh(true);
  api::Resource out;
  const auto answer = connection_.call(&Stub::AsyncGet, request, out);
  if (!answer.ok()) return Failure(Error{.message = answer.message});
  take(out);
  return known_.at(uid).observed.value_or(cli::Observed());
}

Event toEvent(const api::Event& message, const std::string& resource) {
  Event event{toTime(message.event_time()), toCore<EventType>(message.type()), resource,
              message.part(), message.message()};
  if (message.after_size() > 0) event.after.emplace(message.after().begin(), message.after().end());
  return event;
}

}  // namespace bivy::client
