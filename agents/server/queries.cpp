#include "agents/server/queries.hpp"

#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/runs.hpp"
#include "agents/server/views.hpp"
#include "core/engine/drift.hpp"
#include "core/engine/estimate.hpp"
#include "core/host/log.hpp"

#include <charconv>

namespace bivy::server {
namespace {

/// A page of this size plus one document is still under the 4 MiB that clients take by default.
constexpr std::size_t kFullPageBytes = 1 << 20;

/// A page's size and start. The token has a hash of the filter, so it fits no other request.
class Paging {
 public:
  template <class Request>
  Paging(const Request& request, const Json& filter)
      : size(request.page_size() == 0 ? 100 : std::min(request.page_size(), 1000)),
        prefix_(fmt::format("{:x}-", std::hash<std::string>()(serialize(filter)))) {
    if (size < 0) refuseField("page_size", "must not be negative");
    const std::string_view token = request.page_token();
    if (token.empty()) return;
    const auto digits = token.substr(token.starts_with(prefix_) ? prefix_.size() : token.size());
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), start, 16);
    if (error != std::errc() || end != digits.end()) {
      refuseField("page_token", "it is not from a page of this same request");
    }
  }

  std::string tokenFor(std::int64_t next) const { return fmt::format("{}{:x}", prefix_, next); }

  std::int64_t size;
  std::int64_t start = 0;

 private:
  std::string prefix_;
};

template <class Request>
Right rightFor(const Request& request) {
  return request.show_secrets() ? Right::Use : Right::Read;
}

void fillPlans(ThreadContext& context, const Account& account, const api::PlanRequest& request,
               api::PlanResponse& out) {
  const auto& asked = request.namespace_();
  const auto manifests = readDocuments(
      request, isFreeForRun(*context.store, context.server.settings, asked)
                   ? asked
                   : context.namespaceFor(account, asked, Right::Use, Code::PERMISSION_DENIED));
  checkAllowed(account, context.services.providers, manifests);
  Problems problems;
  auto previews = preview(context.services, manifests, problems,
                          request.check() ? Depth::AskTheCloud : Depth::Offline);
  refuseOn(std::move(problems));
  if (request.cost()) addCosts(context.services, previews);

  for (const auto& each : previews) {
    const auto& spec = each.normalised.spec;
    auto& message = *out.add_plans();
    message.set_name(each.normalised.metadata.name);
    message.set_provider(spec.provider);
    message.mutable_depends_on()->Add(spec.dependsOn.begin(), spec.dependsOn.end());
    for (const auto& warning : each.warnings) message.add_warnings(redact(warning));
    if (request.cli_view()) message.set_cli_view(cliViewOf(each, request.show_secrets()));
    if (request.cost()) fill(*message.mutable_cost(), each.cost);
    message.set_incomplete(!each.changes);
    if (!each.changes) continue;
    for (const auto& [key, kind, needs, change, destructive] : *each.changes) {
      auto& part = *message.add_parts();
      part.set_key(key);
      part.set_kind(kind);
      part.mutable_needs()->Add(needs.begin(), needs.end());
      part.set_action(toApi<api::PartAction>(change));
      part.set_destructive(destructive);
    }
  }
}

}  // namespace

void get(ThreadContext& context, const Account& account, const api::GetRequest& request,
         api::Resource& out) {
  Record record;
  Journal journal;
  context.store->snapshot([&] {
    record = context.find(account, request, rightFor(request));
    journal = context.store->journal(record.uid);
    fill(out, context, record);
  });
  std::optional<Observed> observed;
  if (request.refresh()) {
    auto seen = observeParts(context.services, record);
    if (!seen) refuseForCloud("cannot refresh", seen.error());
    observed = std::move(*seen);
    out.Clear();
    fill(out, context, asObserved(record, journal, *observed));
  }
  fillParts(out, journal, observed.value_or(Observed()));
  if (request.cost()) fill(*out.mutable_cost(), estimateCosts(context.services, {record}).front());
  if (request.cli_view()) {
    out.set_cli_view(cliViewOf(record, journal, request.show_secrets(), std::move(observed)));
  }
}

void list(ThreadContext& context, const Account& account, const api::ListRequest& request,
          api::ListResponse& out) {
  const auto needed = request.writable() ? Right::Use : Right::Read;
  NamespaceFilter namespaces(context, account, needed);
  Query filter{.namespaceName = namespacesFor(context, account, request.namespace_(), needed),
               .labels = toLabels(request.labels()),
               .name = request.name()};
  for (const int phase : request.phases()) {
    if (phase == api::PHASE_UNSPECIFIED || !api::Phase_IsValid(phase)) {
      refuseField("phases", fmt::format("{} is no known phase", phase));
    }
    filter.phases.push_back(toCore<Phase>(phase));
  }
  const Paging paging(request, JsonArray{filter.namespaceName, toJson(filter.labels),
                                         toJson(filter.phases), filter.name});
  filter.from = paging.start;

  context.store->snapshot([&] {
    out.set_revision(context.events.head());
    std::size_t bytes = 0;
    context.store->scan(filter, [&](const Record& record, std::int64_t position) {
      if (filter.namespaceName.empty() && !namespaces.allows(record.namespaceName())) return true;
      if (out.resources_size() == paging.size || bytes >= kFullPageBytes) {
        out.set_next_page_token(paging.tokenFor(position));
        return false;
      }
      auto& message = *out.add_resources();
      fill(message, context, record);
      if (request.cli_view()) {
        message.set_cli_view(cliViewOf(record, context.store->journal(record.uid)));
      }
      bytes += message.ByteSizeLong();
      return true;
    });
  });
}

void plan(ThreadContext& context, const Account& account, const api::PlanRequest& request,
          api::PlanResponse& out) try {
  fillPlans(context, account, request, out);
} catch (const Refusal& refusal) {
  // The details of a status have room for only a few problems.
  if (!request.cli_view() || refusal.problems.empty() || refusal.problems.front().file.empty()) {
    throw;
  }
  for (const auto& problem : refusal.problems) fill(*out.add_violations(), problem, Wording::Cli);
}

void getOutputs(ThreadContext& context, const Account& account,
                const api::GetOutputsRequest& request, api::GetOutputsResponse& out) {
  auto record = context.find(account, request, rightFor(request));
  auto& status = record.status;
  if (!status.live()) refuseInPhase(record);
  for (const auto& name : status.secretOutputs) {
    out.add_secret_outputs(name);
    if (!request.show_secrets()) status.outputs.erase(name);
  }
  fill(*out.mutable_outputs(), status.outputs);
  out.set_phase(toApi<api::Phase>(record.phase()));
}

void listEvents(ThreadContext& context, const Account& account,
                const api::ListEventsRequest& request, api::ListEventsResponse& out) {
  const auto uid = context.find(account, request, Right::Read).uid;
  const Paging paging(request, Json(uid));
  auto entries = context.events.of(uid, paging.start, paging.size + 1);
  if (std::ssize(entries) > paging.size) {
    entries.pop_back();
    out.set_next_page_token(paging.tokenFor(entries.back().position));
  }
  for (const auto& entry : entries) fill(*out.add_events(), entry);
}

void listProviders(ThreadContext& context, const Account& account,
                   const api::ListProvidersRequest& request, api::ListProvidersResponse& out) {
  for (const auto& name : context.server.plugins.names()) {
    if (!checkProvider(account, context.server.plugins, name)) continue;
    auto& message = *out.add_providers();
    message.set_name(name);
    const auto provider = context.server.plugins.find(name);
    if (!provider) {
      message.set_error(provider.error().message);
      continue;
    }
    const auto& description = (*provider)->description();
    message.set_version(description.version);
    message.set_summary(description.summary);
    if (const auto* schema = description.configSchema.if_object()) {
      fill(*message.mutable_config_schema(), *schema);
    }
    if (const auto* schema = description.outputsSchema.if_object()) {
      fill(*message.mutable_outputs_schema(), *schema);
    }
    message.mutable_scope_keys()->Add(description.scopeKeys.begin(), description.scopeKeys.end());
    if (request.cli_view()) message.set_cli_view(cliViewOf(description));
  }
}

void getCaller(ThreadContext& context, const Account& account,
               const api::GetCallerRequest& /*request*/, api::GetCallerResponse& out) {
  out.set_account(account.name);
  out.set_namespace_(account.namespace_);
  fill(*out.mutable_server_time(), context.now());
  out.set_revision(context.events.head());
}

}  // namespace bivy::server
