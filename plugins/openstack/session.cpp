#include "plugins/openstack/session.hpp"

namespace bivy::openstack {
namespace {

/// An admin sees other projects' private objects too, and a name must not lead to one of those.
bool usableBy(const std::string& project, const Object& object) {
  if (object.has("visibility")) {
    return object.text("visibility") != "private" || object.text("owner") == project;
  }
  return object.project().empty() || object.project() == project || object.flag("shared") ||
         object.flag("router:external");
}

/// Whether a policy refused the call, as opposed to the credentials being bad.
bool isForbidden(const Error& error) {
  return error.deniedByPolicy() && error.code != kUnauthorized;
}

/// Clouds often keep these services from ordinary members.
bool demandsOwnRole(const Service& service) {
  return service.type == kLoadBalancing.type || service.type == kFileStorage.type ||
         service.type == kKeyManager.type;
}

/// Returns the objects that have `name` as their id, or else as their name.
std::vector<Object> called(const std::string& name, std::vector<Object> objects) {
  const auto byId = std::ranges::find(objects, name, &Object::id);
  if (byId != objects.end()) return {*byId};
  std::erase_if(objects, [&](const Object& each) { return each.text("name") != name; });
  return objects;
}

Result<Object> theOne(const std::vector<Object>& matches, std::string noun, const std::string& name,
                      const std::string& field) {
  if (matches.size() == 1) return matches.front();
  std::ranges::replace(noun, '_', ' ');
  if (matches.empty()) {
    return invalidField(field, fmt::format("none of the {} has the name or id \"{}\"", noun, name));
  }
  std::set<std::string> ids;
  for (const auto& match : matches) ids.insert(match.id());
  return invalidField(field, fmt::format("{} {} are named \"{}\"; use one of their ids: {}",
                                         ids.size(), noun, name, fmt::join(ids, ", ")));
}

}  // namespace

std::optional<Object> Directory::get(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto entry = entries_.find(key);
  return entry == entries_.end() ? std::nullopt : std::optional(entry->second);
}

void Directory::put(const std::string& key, Object object) {
  const std::scoped_lock lock(mutex_);
  entries_[key] = std::move(object);
}

Session::Session(Host& host, Login& login, Directory& directory, const Scope& scope)
    : client(host, login, scope), directory_(directory), place_(serialize(toJson(scope))) {}

Result<std::vector<Object>> Session::inventory(const Collection& collection) {
  const auto& service = collection.service;
  const auto key = fmt::format("{}{}", service.type, collection.path);
  if (!inventories_.contains(key)) {
    const bool offered = BIVY_TRY(client.offers(service));
    auto listing = offered ? client.listOwn(collection) : std::vector<Object>{};
    if (!listing && isForbidden(listing.error()) && demandsOwnRole(service)) {
      listing.error().message += fmt::format(
          " (if nothing of yours uses this service, set `{}: false` for the cloud in clouds.yaml)",
          switchOf(service));
    }
    inventories_[key] = std::move(listing);
  }
  return inventories_.at(key);
}

Result<std::vector<std::string>> Session::namesIn(const Collection& collection, const char* field) {
  const auto key = fmt::format("{}{}", collection.service.type, collection.path);
  auto known = remembered(key, [&]() -> Result<Object> {
    const auto listing = client.list(collection);
    if (!listing && !isForbidden(listing.error())) return Failure(listing.error());
    JsonArray names;
    for (const auto& each : listing.value_or(std::vector<Object>{})) {
      names.emplace_back(each.text(field));
    }
    return Object(JsonObject{{"names", std::move(names)}});
  });
  return BIVY_TRY(std::move(known)).texts("names");
}

Result<Object> Session::remembered(const std::string& key,
                                   const std::function<Result<Object>()>& lookUp) {
  const auto known = directory_.get(place_ + key);
  if (known && (trustsDirectory_ || lookedUp_.contains(key))) return *known;
  auto object = BIVY_TRY(lookUp());
  directory_.put(place_ + key, object);
  lookedUp_.insert(key);
  return object;
}

Result<std::vector<Object>> Session::candidates(const Collection& collection,
                                                const std::string& name) {
  // Flavors have no filter for names, and their ids have no shape.
  if (collection.path == kFlavors.path) return client.list(collection);
  if (name.find_first_not_of("0123456789abcdef-") == std::string::npos) {
    if (auto object = BIVY_TRY(client.find(collection, name))) return std::vector{*object};
  }
  // Glance takes whatever comes before a colon for an operator.
  const auto filter = collection.path == kImages.path ? "eq:" + name : name;
  auto named = BIVY_TRY(client.list(collection, {{"name", filter}}));
  std::erase_if(named, [this](const Object& each) { return !usableBy(client.project(), each); });
  return named;
}

Result<Object> Session::resolve(const Collection& collection, const std::string& name,
                                const std::string& field) {
  return remembered(pathOf(collection, name), [&]() -> Result<Object> {
    const auto matches = called(name, BIVY_TRY(candidates(collection, name)));
    return theOne(matches, std::string(collection.plural), name, field);
  });
}

Result<Object> Session::subnetOf(const BorrowedNetwork& borrowed) {
  const auto network = BIVY_TRY(resolve(kNetworks, borrowed.network, "network.id")).id();
  const auto key = pathOf(kNetworks, network) + pathOf(kSubnets, borrowed.subnet.value_or(""));
  return remembered(key, [&]() -> Result<Object> {
    auto subnets = BIVY_TRY(client.list(kSubnets, {{"network_id", network}}));
    std::erase_if(subnets, [&](const Object& each) {
      return each.text("network_id") != network || each.text("ip_version") != "4";
    });
    if (!borrowed.subnet) return subnets.size() == 1 ? subnets.front() : Object();
    return theOne(called(*borrowed.subnet, subnets), "IPv4 subnets of that network",
                  *borrowed.subnet, "network.subnet");
  });
}

}  // namespace bivy::openstack
