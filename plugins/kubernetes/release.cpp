// A helm release. Helm installs it and runs its hooks. bivy removes its objects itself, since helm
// deletes by name alone, leaves the hooks' objects, and cannot run in a sweep.

#include "plugins/kubernetes/helm.hpp"
#include "plugins/kubernetes/marks.hpp"
#include "plugins/kubernetes/removal.hpp"

namespace bivy::kubernetes {
namespace {

/// The label of a record whose objects bivy has begun to delete, so that no hook runs any more.
constexpr const char* kRemovingKey = "bivy.dev/removing";
/// The member of `saved` that counts the runs of the delete hooks.
constexpr const char* kUninstalls = "uninstalls";
/// After this many runs that failed or were killed, the release goes without its hooks.
constexpr int kMostUninstalls = 2;

kube::Key keyOf(const ReleaseSpec& spec) { return {spec.namespace_, spec.name}; }

Result<> addLabel(const Connection& connection, const kube::Type& type,
                  const kube::Metadata& metadata, const char* key, const std::string& value) {
  if (metadata.label(key) == value) return {};
  const JsonObject change{{"uid", metadata.uid}, {"labels", JsonObject{{key, value}}}};
  BIVY_TRY(connection.client.patch(type, metadata.key(), JsonObject{{"metadata", change}}));
  return {};
}

Observation observe(const History& history) {
  const auto status = history.status();
  Observation seen{.id = history.release.text(), .reason = "helm shows the release as " + status};
  if (status.starts_with("uninstall") ||
      history.revisions.back().metadata.labels.contains(kRemovingKey)) {
    seen.state = Presence::Deleting;
  } else if (status == "failed" || status == "pending-install") {
    seen.state = Presence::Failed;
  } else if (status == "deployed") {
    seen = {Presence::Ready, seen.id};
  }
  return seen;
}

/// Helm would take over what an earlier release of that name has left, and would delete whatever
/// has the name of a hook.
Result<> checkNamesAreFree(Connection& connection, const Rendering& rendering,
                           const std::string& uid) {
  const auto ids = rendering.ids();
  for (const auto& id : ids) {
    if (!id.key.name.empty()) continue;
    return refuse(ErrorClass::Invalid,
                  "the chart has a {} with no name, which could not be found again", id.kind);
  }
  auto taken = BIVY_TRY(connection.findAll(ids));
  std::erase_if(taken, [&](const Object& each) { return each.metadata.label(kKeptByKey) == uid; });
  if (taken.empty()) return {};
  return refuse(ErrorClass::Conflict,
                "the chart would take over what is someone else's: {}; delete that, or use another "
                "name or namespace",
                listed(taken));
}

/// Returns what `helm uninstall` would delete and must not.
Result<Objects> endangeredByUninstall(Connection& connection, const Members& members) {
  auto endangered = members.strangers;
  for (const auto& object : members.ours) {
    const auto request = keepRequestOn(object.metadata);
    if (request == kKeepKey) endangered.push_back(object);
    if (!request.empty()) continue;
    for (auto& inside : BIVY_TRY(contentsOf(connection, object))) {
      const auto isSame = [&](const Object& each) { return each.id() == inside.id(); };
      if (!keepRequestOn(inside.metadata).empty() || std::ranges::none_of(members.ours, isSame)) {
        endangered.push_back(std::move(inside));
      }
    }
  }
  return endangered;
}

/// One call's share of a release's removal.
class ReleaseRemoval {
 public:
  ReleaseRemoval(Session& session, Connection& connection, const DestroyRequest& request,
                 bool clusterGoing)
      : session_(session),
        connection_(connection),
        request_(request),
        clusterGoing_(clusterGoing) {}

  Result<Removal> step() {
    if (request_.spec) spec_ = BIVY_TRY(fromJson<ReleaseSpec>(*request_.spec));
    // A call that may run no program goes on without helm.
    if (spec_ && !clusterGoing_ && session_.host.workspace()) {
      helm_.emplace(BIVY_TRY(Helm::open(session_.host, connection_.login, *spec_)));
      if (helm_->begun()) return uninstall();
    }
    const auto slash = request_.id.find('/');
    const auto key = spec_ ? keyOf(*spec_)
                           : kube::Key{request_.id.substr(0, slash), request_.id.substr(slash + 1)};
    const auto history = BIVY_TRY(History::read(connection_, key, request_.uid));
    if (history.belongsTo(request_.uid)) return removeRelease(history);
    return history.revisions.empty() ? removeLateObjects(key) : sdk::notFound();
  }

 private:
  Result<Removal> removeRelease(const History& history) {
    const auto members = BIVY_TRY(history.members(connection_));
    if (owesHooks(history)) {
      const auto obstacle = BIVY_TRY(obstacleToHooks(members));
      if (obstacle.empty()) return uninstall();
      BIVY_TRY(addLabel(connection_, kube::kSecrets, history.revisions.back().metadata,
                        kRemovingKey, "true"));
      session_.host.log(LogLevel::Warning,
                        fmt::format("the release {} goes without its delete hooks: {}",
                                    history.release.text(), obstacle));
    }
    auto removal = BIVY_TRY(removeObjects(members.ours));
    if (removal.state != Presence::Absent) return removal;

    if (history.status() != "deployed" && history.status() != "uninstalled") {
      session_.memory.interrupted.put(request_.uid + history.release.text(), history);
    }
    // The oldest revision is sure to bear the mark, so it goes last.
    for (auto each = history.revisions.rbegin(); each != history.revisions.rend(); ++each) {
      BIVY_TRY(connection_.client.remove(kube::kSecrets, each->metadata.key(),
                                         {.uid = each->metadata.uid}));
    }
    return removal;
  }

  /// The hooks of a release that was never installed would look for what is not there.
  bool owesHooks(const History& history) const {
    const auto& newest = history.revisions.back();
    const bool installed = history.status() == "deployed" || history.status() == "uninstalling" ||
                           (newest.number > 1 && history.status() != "uninstalled");
    return !clusterGoing_ && installed && !newest.metadata.labels.contains(kRemovingKey) &&
           std::ranges::any_of(newest.rendering.hooks, &Hook::onDelete);
  }

  /// Returns empty text if helm may uninstall the release.
  Result<std::string> obstacleToHooks(const Members& members) {
    if (!helm_) return "a sweep runs no helm";
    if (uninstalls() >= kMostUninstalls) return fmt::format("they failed {} times", uninstalls());
    const auto endangered = BIVY_TRY(endangeredByUninstall(connection_, members));
    return endangered.empty() ? "" : "helm would also delete " + listed(endangered);
  }

  int uninstalls() const {
    const auto* count = request_.saved.if_contains(kUninstalls);
    return count == nullptr ? 0 : fromJson<int>(*count).value_or(0);
  }

  /// The next call sees from the record how far helm came.
  Result<Removal> uninstall() const {
    const auto done = helm_->uninstall({{kUninstalls, uninstalls() + 1}});
    if (done) return sdk::removing();
    if (done.error().code != kHelmFailed) return Failure(done.error());
    return Removal{.reason = done.error().message};
  }

  /// Removes the objects of one kind of part after another, and waits for each kind.
  Result<Removal> removeObjects(const Objects& objects) {
    std::vector<std::string> kept;
    for (const char* kind : kRemovalOrder) {
      std::optional<Removal> unfinished;
      for (const auto& object : objects) {
        if (kindFor(object.id()) != kind) continue;
        if (session_.host.cancelled()) return Removal{};
        const auto removal = removeObject(session_, connection_, object);
        if (!removal && clusterGoing_ && removal.error().class_ == ErrorClass::InUse) continue;
        if (!removal) return Failure(removal.error());
        if (removal->kept) {
          BIVY_TRY(addLabel(connection_, object.type, object.metadata, kKeptByKey, request_.uid));
          kept.push_back(fmt::format("{} ({})", object.id().text(), removal->kept->reason));
        } else if (!unfinished || unfinished->reason.empty()) {
          const auto& why = removal->reason;
          unfinished = sdk::removing(why.empty() ? why : object.id().text() + ": " + why);
        }
      }
      if (unfinished && !clusterGoing_) return *unfinished;
    }
    auto removal = sdk::removed();
    if (!kept.empty()) {
      removal.kept = Kept{fmt::format("only {}", fmt::join(kept, ", ")), "remove that by hand"};
    }
    return removal;
  }

  Result<Removal> removeLateObjects(const kube::Key& key) {
    const auto history = session_.memory.interrupted.find(request_.uid + key.text());
    if (!history) return sdk::notFound();
    return removeObjects(BIVY_TRY(history->members(connection_)).ours);
  }

  Session& session_;
  Connection& connection_;
  const DestroyRequest& request_;
  bool clusterGoing_;
  std::optional<ReleaseSpec> spec_;
  std::optional<Helm> helm_;
};

class ReleaseKind final : public ClusterKind<ReleaseSpec> {
 public:
  KindInfo info() const override {
    return {.name = kRelease, .typicalTime = 5s, .madeByProgram = true};
  }

  Result<Observation> create(Session& session, const ReleaseSpec& planned,
                             const CreateRequest& request) const override {
    auto connection = BIVY_TRY(session.connect());
    const auto spec = located(planned, request.directory);
    const auto helm = BIVY_TRY(Helm::open(session.host, connection.login, spec));
    if (!helm.begun()) {
      BIVY_TRY(connection.confirm());
      const auto history = BIVY_TRY(History::read(connection, keyOf(spec), request.mark.uid));
      if (history.belongsTo(request.mark.uid)) return observe(history);
      if (!history.revisions.empty()) {
        return refuse(ErrorClass::Conflict,
                      "the release {} is someone else's; use another name or namespace",
                      keyOf(spec).text());
      }
      const auto rendering = BIVY_TRY(helm.rehearse());
      BIVY_TRY(checkNamesAreFree(connection, rendering, request.mark.uid));
    }
    BIVY_TRY(helm.install(request.mark));
    return Observation{Presence::Ready, keyOf(spec).text()};
  }

  Result<Observation> status(Session& session, const ReleaseSpec& spec,
                             const StatusRequest& request) const override {
    auto connection = BIVY_TRY(session.connect());
    const auto history = BIVY_TRY(History::read(connection, keyOf(spec), request.mark.uid));
    const bool ours = history.belongsTo(request.mark.uid);
    if (ours && (!request.id.empty() || history.mark->attempt == request.mark.attempt)) {
      return observe(history);
    }
    BIVY_TRY(connection.confirm());
    if (ours || history.revisions.empty()) return Observation{Presence::Absent};
    return Observation{
        .state = Presence::Foreign,
        .reason = fmt::format("the release {} is someone else's", keyOf(spec).text())};
  }

 private:
  Result<Removal> remove(Session& session, Connection& connection, const DestroyRequest& request,
                         bool clusterGoing) const override {
    auto removal = ReleaseRemoval(session, connection, request, clusterGoing).step();
    if (removal || !removal.error().retryable() || removal.error().refused) return removal;
    // A delete with no reply has most likely landed, and is safe to repeat as it names a uid. As an
    // error it would use up one of the few tries that a program's part gets.
    return sdk::removing(removal.error().summary());
  }
};

}  // namespace

std::unique_ptr<sdk::Removable<Session>> releaseKind() { return std::make_unique<ReleaseKind>(); }

}  // namespace bivy::kubernetes
