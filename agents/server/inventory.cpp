#include "core/engine/inventory.hpp"

#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/queries.hpp"
#include "agents/server/views.hpp"
#include "core/host/log.hpp"

namespace bivy::server {
namespace {

Search searchOf(ThreadContext& context, const Account& account,
                const api::GetInventoryRequest& request) {
  const std::set<std::string> named(request.providers().begin(), request.providers().end());
  Search search{
      {named.begin(), named.end()}, toMap(request.scope()), request.all_regions(), !named.empty()};
  auto& plugins = context.server.plugins;
  if (!search.named) {
    std::ranges::copy_if(
        plugins.names(), std::back_inserter(search.providers),
        [&](const auto& name) { return checkProviderListed(account, name).has_value(); });
  }
  auto unknown = search.access;
  for (const auto& name : search.providers) {
    // A plugin that cannot be loaded becomes a gap, unless it was asked for.
    if (!search.named && !plugins.find(name)) continue;
    const auto& keys =
        requireListable(account, plugins, name, search.access).description().scopeKeys;
    for (const auto& key : keys) unknown.erase(key);
  }
  if (!unknown.empty()) {
    refuseField(memberPath("scope", unknown.begin()->first), "none of the providers has this key");
  }
  return search;
}

void fill(api::Gap& out, const Gap& gap) {
  out.mutable_providers()->Add(gap.providers.begin(), gap.providers.end());
  out.set_region(gap.region);
  out.set_reason(redact(gap.reason));
}

void fill(api::ListedResource& out, const ListedResource& resource) {
  const auto& [uid, name, provider, region, spansRegions, terms, origin, charges] = resource;
  out.set_uid(uid);
  out.set_name(name);
  out.set_provider(provider);
  out.set_region(region);
  out.set_spans_regions(spansRegions);
  out.set_owner(origin.owner);
  out.set_job(origin.job);
  if (origin.createdAt) server::fill(*out.mutable_create_time(), *origin.createdAt);
  if (terms.expires) server::fill(*out.mutable_expire_time(), *terms.expires);
  out.set_held(terms.hold);
  out.mutable_labels()->insert(terms.labels.begin(), terms.labels.end());
  server::fill(*out.mutable_cost(), Cost{charges});
}

}  // namespace

void getInventory(ThreadContext& context, const Account& account,
                  const api::GetInventoryRequest& request, api::GetInventoryResponse& out) {
  if (!account.operator_) {
    throw Refusal{
        .code = Code::PERMISSION_DENIED,
        .message = "GetInventory is for operators",
        .cliMessage = "only operators may look in the clouds; `bivy status -A` shows yours"};
  }
  auto& providers = context.server.plugins;
  Listing listing{findPlaces(providers, searchOf(context, account, request), {})};
  if (!request.places_only()) listing = takeInventory(providers, listing, context.now(), {});

  for (const auto& each : listing.resources) fill(*out.add_resources(), each);
  for (const auto& each : listing.places) {
    auto& place = *out.add_places();
    place.mutable_providers()->Add(each.providers.begin(), each.providers.end());
    place.mutable_scope()->insert(each.access.begin(), each.access.end());
    place.set_region(each.region);
  }
  for (const auto& each : listing.gaps) fill(*out.add_gaps(), each);
  for (const auto& each : listing.skipped) fill(*out.add_skipped(), each);
  for (const auto& each : listing.notices) out.add_notices(redact(each));
}

}  // namespace bivy::server
