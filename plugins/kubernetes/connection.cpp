#include "plugins/kubernetes/connection.hpp"

#include <bivy/sdk/http.hpp>

#include <set>

namespace bivy::kubernetes {
namespace {

/// Short enough that a cluster which drops packets holds up no destroy for long.
constexpr Duration kProbeTimeout = 8s;
/// Kubernetes 1.27 to 1.29 serve only the second version.
constexpr const char* kAggregatedDiscovery =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,"
    "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

class ShortTimeoutHost final : public Host {
 public:
  explicit ShortTimeoutHost(Host& next) : next_(next) {}

  Result<HttpResponse> send(const HttpRequest& request) override {
    auto shortened = request;
    shortened.timeout = kProbeTimeout;
    return next_.send(shortened);
  }
  void log(LogLevel level, std::string_view text) override { next_.log(level, text); }
  Time now() override { return next_.now(); }
  void pause(Duration duration) override { next_.pause(duration); }
  bool cancelled() override { return next_.cancelled(); }

 private:
  Host& next_;
};

void addVersion(Catalog& catalog, const std::string& group, const Json& version) {
  // A server of metrics stores nothing, and is often down.
  if (kube::textAt(version, "/freshness") == "Stale" && !group.ends_with("metrics.k8s.io")) {
    catalog.unavailable.push_back(group);
  }
  const auto apiVersion = (group.empty() ? "" : group + '/') + kube::textAt(version, "/version");
  for (const auto& resource : kube::itemsAt(version, "/resources")) {
    const auto& verbs = kube::itemsAt(resource, "/verbs");
    if (std::ranges::count(verbs, "list") == 0 || std::ranges::count(verbs, "delete") == 0)
      continue;
    catalog.versions.push_back({apiVersion, kube::textAt(resource, "/responseKind/kind"),
                                kube::textAt(resource, "/resource"),
                                kube::textAt(resource, "/scope") == "Namespaced"});
  }
}

Result<Catalog> readCatalog(const kube::Client& client) {
  Catalog catalog;
  for (const std::string root : {"/api", "/apis"}) {
    const auto groups = BIVY_TRY(
        client.send({.path = root, .action = "discover " + root, .accept = kAggregatedDiscovery}));
    if (kube::textAt(groups, "/kind") != "APIGroupDiscoveryList") {
      return refuse(ErrorClass::Fatal,
                    "the cluster has no aggregated discovery; it needs "
                    "Kubernetes 1.27 or later");
    }
    for (const auto& group : kube::itemsAt(groups, "/items")) {
      for (const auto& version : kube::itemsAt(group, "/versions")) {
        addVersion(catalog, kube::textAt(group, "/metadata/name"), version);
      }
    }
  }
  return catalog;
}

std::optional<kube::Type> lookUp(const Catalog& catalog, const ObjectId& id,
                                 const std::string& apiVersion) {
  for (const auto& type : catalog.versions) {
    if (id.is(type) && (apiVersion.empty() || type.apiVersion == apiVersion)) return type;
  }
  return std::nullopt;
}

}  // namespace

std::string groupOf(const std::string& apiVersion) {
  const auto slash = apiVersion.find('/');
  return slash == std::string::npos ? "" : apiVersion.substr(0, slash);
}

ObjectId ObjectId::of(const Json& object, const std::string& fallback) {
  const auto given = kube::textAt(object, "/metadata/namespace");
  return {groupOf(kube::textAt(object, "/apiVersion")),
          kube::textAt(object, "/kind"),
          {given.empty() ? fallback : given, kube::textAt(object, "/metadata/name")}};
}

ObjectId ObjectId::parse(const std::string& text) {
  const auto first = text.find('/');
  const auto last = text.rfind('/');
  const auto type = text.substr(0, first);
  const auto dot = type.find('.');
  return {dot == std::string::npos ? "" : type.substr(dot + 1),
          type.substr(0, dot),
          {first == last ? "" : text.substr(first + 1, last - first - 1), text.substr(last + 1)}};
}

bool ObjectId::is(const kube::Type& type) const {
  return kind == type.kind && group == groupOf(type.apiVersion);
}

std::string ObjectId::typeName() const { return group.empty() ? kind : kind + '.' + group; }
std::string ObjectId::text() const { return typeName() + '/' + key.text(); }

std::vector<kube::Type> Catalog::types() const {
  std::set<std::pair<std::string, std::string>> seen{{"", "Event"}, {"events.k8s.io", "Event"}};
  std::vector<kube::Type> distinct;
  for (const auto& type : versions) {
    if (seen.emplace(groupOf(type.apiVersion), type.kind).second) distinct.push_back(type);
  }
  return distinct;
}

Error unavailableGroup(const std::string& group) {
  return {ErrorClass::Transient, fmt::format("the server of the API group {} is down", group),
          true};
}

Result<std::string> clusterIdOf(Host& host, const kube::Cluster& cluster) {
  ShortTimeoutHost shortened(host);
  const auto system =
      BIVY_TRY(kube::Client(shortened, cluster).find(kube::kNamespaces, {"", "kube-system"}));
  if (system) return kube::metadataOf(*system).uid;
  return refuse(ErrorClass::Transient, "{} has no namespace kube-system",
                cluster.endpoint().server);
}

Result<> Connection::confirm() {
  if (confirmed_) return {};
  const auto reached = BIVY_TRY(clusterIdOf(client.host(), login.cluster));
  confirmed_ = reached == clusterId_;
  if (confirmed_) return {};
  return Failure(Error{ErrorClass::Denied,
                       fmt::format("it lives in the cluster {}, but {} is the cluster {}",
                                   clusterId_, login.cluster.endpoint().server, reached),
                       true, kWrongScope});
}

Result<std::string> Connection::version() const {
  // The client accepts only replies that have a `kind`, and this one has none.
  const auto& endpoint = login.cluster.endpoint();
  const auto credential = BIVY_TRY(login.cluster.credential(client.host()));
  HttpRequest request{.url = endpoint.server + "/version",
                      .mutating = false,
                      .operation = "get version",
                      .caPem = endpoint.caPem,
                      .certPem = credential.certPem,
                      .keyPem = credential.keyPem};
  if (!credential.token.empty()) request.headers["Authorization"] = "Bearer " + credential.token;
  const auto reply = BIVY_TRY(client.host().send(request));
  auto text = kube::textAt(parseJson(reply.body).value_or(Json()), "/gitVersion");
  if (!text.empty()) return text;
  auto error = sdk::httpError(reply.status, "the cluster does not tell its version");
  error.refused = true;
  return Failure(std::move(error));
}

Result<const Catalog*> Connection::freshCatalog() {
  if (!fresh_) {
    fresh_ = std::make_shared<const Catalog>(BIVY_TRY(readCatalog(client)));
    catalogs_.put(login.digest, fresh_);
  }
  return fresh_.get();
}

Result<std::optional<kube::Type>> Connection::typeOf(const ObjectId& id,
                                                     const std::string& apiVersion) {
  if (const auto known = fresh_ ? std::nullopt : catalogs_.find(login.digest)) {
    if (auto type = lookUp(**known, id, apiVersion)) return type;
  }
  const auto* catalog = BIVY_TRY(freshCatalog());
  auto type = lookUp(*catalog, id, apiVersion);
  if (type || std::ranges::count(catalog->unavailable, id.group) == 0) return type;
  return Failure(unavailableGroup(id.group));
}

Result<std::optional<Object>> Connection::find(const ObjectId& id) {
  while (true) {
    const auto type = BIVY_TRY(typeOf(id));
    if (!type) return std::nullopt;
    auto found = client.find(*type, id.key);
    if (found) {
      return *found ? std::optional(Object(*type, **std::move(found))) : std::nullopt;
    }
    if (found.error().code != kube::kNotServed || fresh_) return Failure(found.error());
    BIVY_TRY(freshCatalog());
  }
}

Result<Objects> Connection::findAll(const std::vector<ObjectId>& ids) {
  BIVY_TRY(freshCatalog());
  std::set<ObjectId> wanted;
  std::map<ObjectId, kube::Type> collections;
  for (auto id : ids) {
    const auto type = BIVY_TRY(typeOf(id));
    if (!type) continue;
    if (!type->namespaced) id.key.namespace_.clear();
    wanted.insert(id);
    id.key.name.clear();
    collections.emplace(std::move(id), *type);
  }
  Objects found;
  for (const auto& [collection, type] : collections) {
    for (auto& object : BIVY_TRY(list(type, {collection.key.namespace_}))) {
      if (wanted.contains(object.id())) found.push_back(std::move(object));
    }
  }
  return found;
}

Result<Objects> Connection::list(const kube::Type& type, kube::Query query) const {
  query.metadataOnly = true;
  Objects objects;
  for (auto& each : BIVY_TRY(listIfServed(client, type, query))) {
    objects.emplace_back(type, std::move(each));
  }
  return objects;
}

}  // namespace bivy::kubernetes
