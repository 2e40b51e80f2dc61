#pragma once

#include "plugins/aws/account/inventory.hpp"
#include "plugins/aws/account/prices.hpp"
#include "plugins/aws/account/regions.hpp"
#include "plugins/aws/permissions.hpp"
#include "plugins/aws/scan.hpp"

#include <bivy/sdk/provider.hpp>

#include <utility>

namespace bivy::aws {

/// The base of every AWS provider: it handles scope, credentials and sessions.
template <class Config>
class AwsProvider : public sdk::Provider<Config, Session> {
 public:
  explicit AwsProvider(std::string name) : name_(std::move(name)) {}

  Result<Scope> scope(Host& host, const StringMap& access) final {
    return login_.scope(host, access);
  }

  Result<Session> open(Host& host, const Scope& scope) final {
    Session session{Client(host, login_, scope), name_, {}, cacheFor(scope)};
    // Bad credentials then fail a discovery once, and not once for each kind.
    BIVY_TRY(login_.callerFor(host, session.client.identity()));
    return session;
  }

  void takeHints(Session& session, const DiscoverRequest& request) final {
    session.hints = {request.since.value_or(session.hints.since),
                     request.journal,
                     {request.ignore.begin(), request.ignore.end()}};
  }

  Result<Discovery> discover(Session& session, const UidFilter& uid) override {
    auto discovery = BIVY_TRY(listKinds(session, uid));
    discovery.notices = std::exchange(session.notices, {});
    std::ranges::move(unreadableKinds(session, uid), std::back_inserter(discovery.unlisted));
    return discovery;
  }

  Result<Diagnosis> diagnose(Session& session) override {
    return Diagnosis{checkIamReads(session)};
  }

  Result<std::vector<Scope>> regions(Host& host, const RegionsRequest& request) final {
    return regionsOf(host, login_, request);
  }

  Result<Inventory> inventory(Session& session, const InventoryRequest& request) final {
    return takeInventory(session, iam_, request);
  }

 protected:
  /// Returns the prices for an estimate, which log in only if they must.
  PriceList pricesFor(Host& host, const StringMap& access) {
    const auto region = Settings::load().and_then(
        [&](const Settings& settings) { return settings.region(valueOf(access, "region")); });
    return {host, region.value_or(""), [this, &host, access]() -> Result<Client> {
              return Client(host, login_, BIVY_TRY(login_.scope(host, access)));
            }};
  }

  Result<Discovery> listKinds(Session& session, const UidFilter& uid) {
    session.client.shareReads();
    return sdk::Provider<Config, Session>::discover(session, uid);
  }

  Result<Description> describeWith(std::string summary, std::string_view configSchema,
                                   std::string_view outputsSchema) const {
    using Words = std::vector<std::string>;
    auto config = BIVY_TRY(parseJson(configSchema));
    auto outputs = BIVY_TRY(parseJson(outputsSchema));
    return Description{.name = name_,
                       .version = BIVY_VERSION,
                       .summary = std::move(summary),
                       .configSchema = std::move(config),
                       .outputsSchema = std::move(outputs),
                       .scopeKeys = {"region", "assumeRole"},
                       .settle = 60s,
                       .runsPrograms = false,
                       .cloudKeys = Words{},
                       .roleKeys = Words{"assumeRole"},
                       .credentialVariables = Words{"AWS_"},
                       .credentialDirectories = Words{"/etc/aws", "/tmp/.aws"},
                       .confinedEnvironment = StringMap{{"AWS_EC2_METADATA_DISABLED", "true"}},
                       .inventoryGroup = "aws"};
  }

 private:
  std::shared_ptr<ReadCache> cacheFor(const Scope& scope) {
    const std::lock_guard lock(mutex_);
    auto& cache = caches_[scope.identity];
    if (!cache) cache = std::make_shared<ReadCache>();
    return cache;
  }

  std::string name_;
  Login login_;
  IamIndex iam_;
  std::mutex mutex_;
  std::map<StringMap, std::shared_ptr<ReadCache>> caches_;
};

}  // namespace bivy::aws
