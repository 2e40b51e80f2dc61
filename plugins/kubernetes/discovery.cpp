// Finds what bears the provider's mark, by one listing of each type.

#include "plugins/kubernetes/kinds.hpp"
#include "plugins/kubernetes/marks.hpp"

#include <set>

namespace bivy::kubernetes {
namespace {

bool isKind(const std::string& name) { return std::ranges::count(kRemovalOrder, name) > 0; }

class Survey {
 public:
  Survey(Session& session, Connection& connection, const std::optional<std::string>& uid)
      : session_(session), connection_(connection), uid_(uid) {}

  Result<Discovery> run() {
    BIVY_TRY(connection_.confirm());
    // The ConfigMaps have the holds, so nothing is listed without them.
    BIVY_TRY(addType(kube::kConfigMaps));
    const auto* catalog = BIVY_TRY(connection_.freshCatalog());
    const auto planned = plannedTypes();
    for (const auto& type : catalog->types()) {
      const ObjectId id{groupOf(type.apiVersion), type.kind};
      if (id.is(kube::kConfigMaps) || (planned && !planned->contains(id))) continue;
      if (const auto added = addType(type); !added) addUnlisted(id, added.error());
    }
    for (const auto& group : catalog->unavailable) {
      if (planned && std::ranges::count(*planned, group, &ObjectId::group) == 0) continue;
      addUnlisted({group}, unavailableGroup(group));
    }
    if (const auto added = addLateObjects(); !added) {
      discovery_.unlisted.push_back({kRelease, added.error()});
    }
    addReleases();
    dropFirstTerms();
    nameKept();
    std::ranges::for_each(discovery_.found, order);
    return std::move(discovery_);
  }

 private:
  /// With a journal, only the types of its parts need be read.
  std::optional<std::set<ObjectId>> plannedTypes() const {
    if (!uid_ || !session_.journal) return std::nullopt;
    std::set<ObjectId> types{{"", kube::kSecrets.kind}};
    for (const auto& part : *session_.journal) {
      const auto id = ObjectId::of(kube::valueAt(part.spec, "/object"));
      types.insert({id.group, id.kind});
    }
    return types;
  }

  Result<> addType(const kube::Type& type) {
    auto selector = fmt::format("{}={}", kProviderKey, kProvider);
    if (uid_) selector += fmt::format(",{}={}", kUidKey, *uid_);
    for (const auto& object : BIVY_TRY(connection_.list(type, {.labels = selector}))) {
      const auto& metadata = object.metadata;
      if (const auto mark = markOf(object)) {
        addObject(object, *mark);
      } else if (object.id().is(kube::kSecrets) && releaseMarkOf(metadata)) {
        releases_.emplace(kube::Key{metadata.namespace_, metadata.label("name")}, metadata);
      }
    }
    return {};
  }

  void addObject(const Object& object, const Mark& mark) {
    if (const auto request = keepRequestOn(object.metadata); !request.empty()) {
      kept_.emplace(mark.uid,
                    fmt::format("{} has {}, and is left alone", object.id().text(), request));
      return;
    }
    const auto kind = object.metadata.annotation(kKindKey);
    discovery_.found.push_back(
        {isKind(kind) && kind != kRelease ? kind : kindFor(object.id()), object.id().text(), mark});
  }

  /// Without a journal to order them, the release that was installed last goes first.
  void addReleases() {
    for (const auto& [key, secret] : releases_) {
      Found found{kRelease, key.text(), *releaseMarkOf(secret)};
      for (const auto& [otherKey, other] : releases_) {
        if (!session_.journal && other.label(kUidKey) == found.mark.uid &&
            other.creationTimestamp > secret.creationTimestamp) {
          found.after.push_back({kRelease, otherKey.text()});
        }
      }
      discovery_.found.push_back(std::move(found));
    }
  }

  /// Lists a removed release again if an object of it has appeared since.
  Result<> addLateObjects() {
    for (const auto& history : session_.memory.interrupted.values()) {
      if (uid_ && !history.belongsTo(*uid_)) continue;
      if (history.clusterId != connection_.clusterId()) continue;
      const auto now = BIVY_TRY(History::read(connection_, history.release, ""));
      if (!now.revisions.empty()) continue;
      const auto isLeft = [](const Object& each) { return keepRequestOn(each.metadata).empty(); };
      if (std::ranges::any_of(BIVY_TRY(history.members(connection_)).ours, isLeft)) {
        discovery_.found.push_back({kRelease, history.release.text(), *history.mark});
      }
    }
    return {};
  }

  void addUnlisted(const ObjectId& type, const Error& error) {
    std::vector<std::string> kinds{kindFor(type)};
    if (kinds[0] == kSetting) kinds.emplace_back(kObject);
    if (type.is(kube::kSecrets)) kinds.emplace_back(kRelease);
    for (const auto& kind : kinds) {
      if (std::ranges::count(discovery_.unlisted, kind, &Unlisted::kind) > 0) continue;
      discovery_.unlisted.push_back({kind, error});
    }
  }

  /// Other parts keep the terms that they were made with, which count only once `kTerms` is gone.
  void dropFirstTerms() {
    std::set<std::string> upToDate;
    for (const auto& found : discovery_.found) {
      if (found.kind == kTerms) upToDate.insert(found.mark.uid);
    }
    for (auto& found : discovery_.found) {
      if (found.kind != kTerms && upToDate.contains(found.mark.uid)) found.mark.terms.reset();
    }
  }

  /// A sweep does not go on naming what resources that have ended left on purpose.
  void nameKept() {
    for (const auto& [uid, notice] : kept_) {
      const auto isLive = [&owner = uid](const Found& found) { return found.mark.uid == owner; };
      if (std::ranges::any_of(discovery_.found, isLive)) discovery_.notices.push_back(notice);
    }
  }

  static void order(Found& found) {
    bool earlier = true;
    for (const char* kind : kRemovalOrder) {
      if (found.kind == kind) {
        earlier = false;
      } else {
        (earlier ? found.after : found.before).push_back({kind});
      }
    }
  }

  Session& session_;
  Connection& connection_;
  const std::optional<std::string>& uid_;
  /// The metadata of one revision of each release.
  std::map<kube::Key, kube::Metadata> releases_;
  /// The notices of objects that are to stay, by uid.
  std::multimap<std::string, std::string> kept_;
  Discovery discovery_;
};

}  // namespace

Result<Discovery> discoverAll(Session& session, const std::optional<std::string>& uid) {
  const bool going = uid && session.clusterIsGoing(session.fieldsGoing);
  Discovery nothing{.notices = {"its cluster is going too, so nothing in it is waited for"}};
  if (going && session.memory.leftToCluster.find(*uid)) return nothing;
  auto discovery = session.connect().and_then(
      [&](Connection connection) { return Survey(session, connection, uid).run(); });
  if (!going) return discovery;
  // The first listing still counts as far as it goes, since it may show a hold.
  if (!discovery) return discovery.error().code == kWrongScope ? discovery : nothing;
  discovery->unlisted.clear();
  return discovery;
}

}  // namespace bivy::kubernetes
