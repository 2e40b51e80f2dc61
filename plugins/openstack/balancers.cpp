// Load balancers, and the listeners that a cluster has added to those of others.

#include "plugins/openstack/balancers.hpp"

#include "plugins/openstack/kinds.hpp"

namespace bivy::openstack {
namespace {

/// Made with its listeners, pools and members in one call, and removed with them in another.
class Balancer final : public MarkedKind<BalancerSpec> {
 public:
  Balancer()
      : MarkedKind({.info = {.name = kind::kBalancer, .typicalTime = 2min},
                    .collection = kLoadBalancers,
                    .mayBeDebris = true,
                    .before = {kind::kGroup}}) {}

  Result<JsonObject> fields(Session& session, const BalancerSpec& spec,
                            const CreateRequest& request) const override {
    const auto subnet = BIVY_TRY(subnetFor(session, spec.borrowed, request));
    const auto provider =
        spec.provider ? spec.provider : BIVY_TRY(defaultBalancerProvider(session));
    JsonArray listeners;
    for (const auto& listener : spec.listeners) {
      const auto name = fmt::format("{}-{}", nameOf(request.mark), listener.port);
      auto pool = poolFor(listener, name, subnet, request);
      pool["lb_algorithm"] = provider == kOvn ? "SOURCE_IP_PORT" : "ROUND_ROBIN";
      listeners.push_back(JsonObject{{"name", name},
                                     {"protocol", "TCP"},
                                     {"protocol_port", listener.port},
                                     {"default_pool", std::move(pool)}});
    }
    JsonObject balancer{{"vip_subnet_id", subnet}, {"listeners", std::move(listeners)}};
    if (provider) balancer["provider"] = *provider;
    return balancer;
  }

  Observation observe(const Object& balancer, const PartRequest& /*request*/) const override {
    const auto status = balancer.text("provisioning_status");
    if (status == "ERROR") return {.state = Presence::Failed, .reason = "Octavia reports ERROR"};
    if (isGoing(status)) return {Presence::Deleting};
    if (status != "ACTIVE") return {.state = Presence::Pending, .reason = status};
    return {.state = Presence::Ready,
            .outputs = {{"portId", balancer.text("vip_port_id")},
                        {"address", balancer.text("vip_address")}}};
  }

  Result<std::vector<Object>> listObjects(Session& session) const override {
    return liveBalancers(session);
  }

  ReasonToLeave reasonToLeave(Session& /*session*/, const Object& balancer,
                              const std::string& uid) const override {
    return reasonToLeaveBalancer(balancer, uid);
  }

  void order(const Object& balancer, Found& found) const override {
    found.before.push_back({kind::kSubnet, balancer.text("vip_subnet_id")});
    found.before.push_back({kind::kNetwork, balancer.text("vip_network_id")});
  }

  Result<Removal> remove(Session& session, const Object& balancer,
                         const std::string& /*uid*/) const override {
    const auto status = balancer.text("provisioning_status");
    if (isGoing(status)) return status == "DELETED" ? sdk::removed() : sdk::removing();
    if (status.starts_with("PENDING_")) return Removal{.reason = "it cannot go while " + status};
    const bool known =
        BIVY_TRY(session.client.remove(kLoadBalancers, balancer.id(), "?cascade=true"));
    return known ? sdk::removing() : sdk::notFound();
  }

 private:
  static bool isGoing(const std::string& status) {
    return status == "PENDING_DELETE" || status == "DELETED";
  }

  static JsonObject poolFor(const ListenerSpec& listener, const std::string& name,
                            const std::string& subnet, const CreateRequest& request) {
    JsonArray members;
    for (const auto& port : listener.members) {
      members.push_back(JsonObject{{"address", outputOf(request, port, "address")},
                                   {"protocol_port", listener.targetPort},
                                   {"subnet_id", subnet}});
    }
    return {{"name", name},
            {"protocol", "TCP"},
            {"members", std::move(members)},
            {"healthmonitor",
             JsonObject{{"type", "TCP"}, {"delay", 5}, {"timeout", 3}, {"max_retries", 2}}}};
  }
};

/// Only a listener on a balancer that stays is listed, as the others go with their balancer. It
/// would keep its port, and its members can keep an amphora on our network.
class Listener final : public DebrisKind {
 public:
  Listener()
      : DebrisKind({.info = {.name = kind::kListener, .typicalTime = 10s},
                    .collection = kListeners,
                    .goesSlowly = true,
                    .before = {kind::kSubnet, kind::kNetwork, kind::kGroup}}) {}

  Result<std::vector<Object>> listObjects(Session& session) const override {
    std::vector<Object> listeners;
    if (BIVY_TRY(liveBalancers(session)).empty()) return listeners;
    for (auto& listener : BIVY_TRY(session.inventory(kListeners))) {
      const auto uid = clusterNamedBy(listener);
      if (!uid || listener.text("provisioning_status") == "DELETED") continue;
      const auto balancer = BIVY_TRY(balancerOf(session, listener));
      if (balancer && !balancerGoesWith(*balancer, *uid)) listeners.push_back(std::move(listener));
    }
    return listeners;
  }

  ReasonToLeave reasonToLeave(Session& session, const Object& listener,
                              const std::string& uid) const override {
    const auto balancer = BIVY_TRY(balancerOf(session, listener)).value_or(Object());
    if (hasKeepTag(balancer)) return usedByKept(balancer.id());
    // A controller renames another cluster's balancer that it joins, with all its listeners, and
    // leaves only the description as it was.
    const auto named = clusterWrittenIn(balancer.text("name"));
    const bool renamed = named && named != clusterWrittenIn(balancer.text("description"));
    const auto tags = listener.texts("tags");
    const bool onlyOurs = !tags.empty() && std::ranges::all_of(tags, [&](const std::string& tag) {
      return clusterWrittenIn(tag) == clusterNameOf(uid);
    });
    if (renamed || !onlyOurs) return "may serve another cluster";
    return std::nullopt;
  }

  /// Octavia leaves the pool of a deleted listener, so the pool goes first.
  Result<Removal> remove(Session& session, const Object& listener,
                         const std::string& uid) const override {
    if (listener.text("provisioning_status") == "DELETED") return sdk::removed();
    const auto balancer = BIVY_TRY(balancerOf(session, listener)).value_or(Object());
    if (const auto status = balancer.text("provisioning_status"); status.starts_with("PENDING_")) {
      return Removal{.reason = "its balancer is " + status};
    }
    if (const auto id = listener.text("default_pool_id"); !id.empty()) {
      const auto pool = BIVY_TRY(session.client.find(kPools, id));
      if (pool && belongsTo(*pool, uid) && pool->children("listeners").size() == 1) {
        BIVY_TRY(session.client.remove(kPools, id));
        return Removal{.reason = "removing its pool"};
      }
    }
    return Marked::remove(session, listener, uid);
  }
};

}  // namespace

Result<std::vector<Object>> liveBalancers(Session& session) {
  auto balancers = BIVY_TRY(session.inventory(kLoadBalancers));
  std::erase_if(balancers,
                [](const Object& each) { return each.text("provisioning_status") == "DELETED"; });
  return balancers;
}

Result<std::optional<Object>> balancerOf(Session& session, const Object& listener) {
  const auto parents = listener.children("loadbalancers");
  for (auto& balancer : BIVY_TRY(liveBalancers(session))) {
    if (std::ranges::count(parents, balancer.id(), &Object::id) > 0) return std::move(balancer);
  }
  return std::nullopt;
}

Result<std::vector<std::string>> balancerProviders(Session& session) {
  return session.namesIn(kBalancerProviders, "name");
}

Result<std::optional<std::string>> defaultBalancerProvider(Session& session) {
  const auto providers = BIVY_TRY(balancerProviders(session));
  const auto has = [&](const char* name) { return std::ranges::count(providers, name) > 0; };
  // Octavia does not say which is its default, and OVN takes another algorithm than the rest.
  if (!has(kOvn)) return std::nullopt;
  for (const char* amphora : {"amphora", "amphorav2", "octavia"}) {
    if (has(amphora)) return amphora;
  }
  if (providers.size() == 1) return kOvn;
  return std::nullopt;
}

void addBalancerKinds(Kinds& kinds) {
  kinds.push_back(std::make_unique<Balancer>());
  kinds.push_back(std::make_unique<Listener>());
}

}  // namespace bivy::openstack
