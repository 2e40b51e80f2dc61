// The kinds that remove or keep data, whatever its type.

#include "plugins/eks/debris/data.hpp"

#include "plugins/aws/compute.hpp"
#include "plugins/eks/debris/calls.hpp"
#include "plugins/eks/debris/reclaim_policies.hpp"

#include <bivy/encoding.hpp>

#include <array>

namespace bivy::eks {
namespace {

using aws::Session;

constexpr Duration kUndecidedLife = std::chrono::days(7);

std::array<const DataType*, 3> dataTypes() {
  return {&volumeType(), &snapshotType(), &fileSystemType()};
}

/// The kind of an object that has outlived its resource, and the part in its mark.
std::string keptKindOf(const DataType& type) { return fmt::format("kept-{}", type.kind()); }

std::optional<Suspect> suspectOf(const DataObject& object) {
  const OriginTags claims(object.tags);
  if (!claims.made || claims.untouchable || object.goesWithInstance) return {};
  const bool answered = object.tags.contains(kAnswerTag);
  return Suspect{.id = object.id,
                 .clusters = claims.clusters,
                 .created = object.created,
                 .keep = claims.keep,
                 .zone = answered ? "" : object.zone,
                 .ofOtherInstaller = claims.ofOtherInstaller,
                 .holdsData = true,
                 .awaitsAnswer = !answered && !object.deleting && object.whyLeft.empty(),
                 .whyLeft = object.whyLeft};
}

struct Candidate {
  DataObject object;
  Suspect suspect;
};

Result<std::vector<Candidate>> candidatesOf(Session& session, const DataType& type,
                                            const Owners& owners) {
  std::vector<Candidate> candidates;
  for (auto& object : BIVY_TRY(type.list(session))) {
    auto suspect = suspectOf(object);
    if (!suspect || !owners.mayBeNamedBy(suspect->clusters)) continue;
    BIVY_TRY(type.locate(session, object, *suspect));
    candidates.push_back({std::move(object), *std::move(suspect)});
  }
  return candidates;
}

Result<Suspects> findData(Session& session, const DataType& type, const Owners& owners) {
  Suspects suspects;
  for (auto& each : BIVY_TRY(candidatesOf(session, type, owners))) {
    suspects.push_back(std::move(each.suspect));
  }
  return suspects;
}

/// The objects of `uid`'s cluster that it has not been asked about.
Result<DataObjects> awaitingAnswer(Session session, const DataType& type, const std::string& uid,
                                   const std::string& clusterName) {
  const Owner owner{{.uid = uid}, clusterName};
  session.client.shareReads();
  auto candidates = candidatesOf(session, type, {{owner}});
  // A listing that a policy denies is reported by itself, and is no reason to pay for the cluster.
  if (!candidates && candidates.error().deniedByPolicy()) return {};
  DataObjects objects;
  for (auto& [object, suspect] : BIVY_TRY(std::move(candidates))) {
    if (!suspect.awaitsAnswer || suspect.keep) continue;
    if (BIVY_TRY(belongsTo(session, suspect, owner))) objects.push_back(std::move(object));
  }
  return objects;
}

Result<Removal> deleteUnlessUsed(Session& session, const DataType& type, const DataObject& object) {
  if (object.users.empty()) return type.remove(session, object.id);
  return Failure(Error{.class_ = ErrorClass::InUse,
                       .message = fmt::format("the {} is attached", type.kind()),
                       .refused = true,
                       .holders = object.users});
}

/// The check's id is the cluster's name. It is gone once all of the cluster's data has an answer.
class ReclaimCheck final : public Debris {
 public:
  explicit ReclaimCheck(std::shared_ptr<ReclaimPolicyReader> policyReader)
      : policyReader_(std::move(policyReader)) {}

 private:
  KindInfo info() const override { return {kReclaimCheck}; }

  /// Every type is tried each time, so that their waits for a silent cluster run together.
  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    Result<Removal> outcome = sdk::removed();
    for (const auto* type : dataTypes()) {
      auto written = writeAnswers(session, *type, request);
      if (!written && outcome) outcome = Failure(std::move(written).error());
    }
    return outcome;
  }

  Result<> writeAnswers(Session& session, const DataType& type,
                        const DestroyRequest& request) const {
    // The objects are read first, so that the cluster's answer is the newer of the two.
    const auto objects = BIVY_TRY(awaitingAnswer(session, type, request.uid, request.id));
    std::map<std::string, Names> idsByAnswer;
    for (const auto& [id, answer] :
         BIVY_TRY(policyReader_->answersFor(session, request.uid, request.id, type, objects))) {
      idsByAnswer[answer].push_back(id);
    }
    for (const auto& [answer, ids] : idsByAnswer) {
      BIVY_TRY(type.putTags(session, ids, {{kAnswerTag, answer}}));
    }
    return {};
  }

  std::shared_ptr<ReclaimPolicyReader> policyReader_;
};

/// The uid of the data that `owner` leaves for one reason. It is derived rather than drawn, so
/// that a repeated destroy writes the same mark, and knows it again.
std::string keptUid(const std::string& owner, bool retained) {
  constexpr std::size_t kUidLength = 32;
  return sha256Hex(fmt::format("{} {} volumes", owner, retained ? "retained" : "undecided"))
      .substr(0, kUidLength);
}

Removal keptUnder(const Session& session, const Mark& mark, const std::string& answer) {
  const auto& identity = session.client.identity();
  const auto role = identity.assumeRole.empty() ? "" : " --scope assumeRole=" + identity.assumeRole;
  const auto sweep = fmt::format("bivy sweep --provider {} --scope region={}{} --uid {}",
                                 session.provider, identity.region, role, mark.uid);
  if (answer == kRetain) {
    return {.state = Presence::Absent,
            .kept = Kept{"its reclaim policy is Retain",
                         fmt::format("to remove it, run `{} --force --delete`", sweep)}};
  }
  const auto expires = mark.terms.value_or(Terms{}).expires;
  const auto advice = fmt::format(
      "a sweep removes it after {}; to keep it, give it the tag {}; to remove it now, run `{} "
      "--delete`",
      expires ? formatTime(*expires) : "its expiry", aws::kKeepTag, sweep);
  return {.state = Presence::Absent, .kept = Kept{answer, advice, true}};
}

Result<std::string> nameOfOwner(Session& session, const std::string& uid) {
  const auto profiles = BIVY_TRY(aws::markedProfiles(session, uid));
  return profiles.empty() ? uid : profiles.front().mark.name;
}

Result<bool> isHeldByAutoMode(Session& session, const DataObject& object) {
  for (const auto& user : object.users) {
    if (user.kind == aws::kInstanceKind &&
        isOperated(BIVY_TRY(aws::describeInstance(session, user.id))))
      return true;
  }
  return false;
}

class Data final : public Debris {
 public:
  Data(const DataType& type, std::shared_ptr<ReclaimPolicyReader> policyReader)
      : type_(type), policyReader_(std::move(policyReader)) {}

 private:
  KindInfo info() const override { return {.name = type_.kind(), .typicalTime = 5s}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto object = BIVY_TRY(type_.read(session, request.id));
    if (!object) return sdk::notFound();
    if (object->deleting) return sdk::removing();
    auto answer = aws::valueOf(object->tags, kAnswerTag);
    const auto mark = session.markIn(object->tags, keptUid(request.uid, answer == kRetain));
    const auto suspect = suspectOf(*object);
    if (!mark && (!suspect || !suspect->whyLeft.empty())) return sdk::notFound();
    if (object->tags.contains(aws::kKeepTag)) return aws::keptByTag();
    if (mark) return keptUnder(session, *mark, answer);

    // Reads may lag behind the check's tags.
    if (answer.empty()) {
      const auto& cluster = *suspect->clusters.begin();
      answer = BIVY_TRY(policyReader_->answersFor(session, request.uid, cluster, type_, {*object}))
                   .at(request.id);
    }
    if (!BIVY_TRY(type_.disconnect(session, request.id))) return Removal{};
    if (answer != kDelete) return keep(session, request, answer);
    if (!BIVY_TRY(isHeldByAutoMode(session, *object)))
      return deleteUnlessUsed(session, type_, *object);
    // Its node goes only with the cluster, after which only a mark can prove that it is ours.
    const auto owner = BIVY_TRY(nameOfOwner(session, request.uid));
    const Mark own{request.uid, owner, session.provider, keptKindOf(type_), 1};
    BIVY_TRY(type_.putTags(session, {&request.id, 1}, tagsOf(own, {{kAnswerTag, answer}})));
    return sdk::removing();
  }

  /// A volume may be attached, as nothing but its tags changes.
  Result<Removal> keep(Session& session, const DestroyRequest& request,
                       const std::string& answer) const {
    const auto owner = BIVY_TRY(nameOfOwner(session, request.uid));
    const bool retained = answer == kRetain;
    Terms terms{.hold = retained};
    if (!retained) {
      terms.expires =
          std::chrono::ceil<std::chrono::seconds>(session.client.now() + kUndecidedLife);
    }
    // With the owner's labels, a repeat of the sweep that named them would take the data.
    const Mark mark{keptUid(request.uid, retained),
                    owner + "/volumes",
                    session.provider,
                    keptKindOf(type_),
                    1,
                    terms};
    BIVY_TRY(type_.putTags(session, {&request.id, 1}, tagsOf(mark, {{kAnswerTag, answer}})));
    return keptUnder(session, mark, answer);
  }

  const DataType& type_;
  std::shared_ptr<ReclaimPolicyReader> policyReader_;
};

/// Data that has outlived its resource, which only a sweep removes; or that must outlive its
/// cluster.
class KeptData final : public sdk::Removable<Session> {
 public:
  explicit KeptData(const DataType& type) : type_(type), kind_(keptKindOf(type)) {}

 private:
  KindInfo info() const override { return {.name = kind_, .typicalTime = 5s}; }

  /// A backup or a copy has the mark of what it was made from, which is not its own.
  std::optional<Mark> markOn(const Session& session, const DataObject& object,
                             const aws::UidFilter& uid) const {
    auto mark = session.markIn(object.tags, uid);
    return mark && mark->part == kind_ && object.whyLeft.empty() ? mark : std::nullopt;
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    std::vector<Found> found;
    // The search for debris reads the same listing.
    for (const auto& object : BIVY_TRY(type_.list(session))) {
      const auto mark = markOn(session, object, uid);
      if (!mark) continue;
      if (object.tags.contains(aws::kKeepTag)) {
        session.notices.push_back(aws::keepNotice(kind_, object.id));
      } else {
        found.push_back({.kind = kind_,
                         .id = object.id,
                         .mark = *mark,
                         .after = aws::allOf({kCluster}),
                         .before = aws::allOf({aws::kInstanceProfile})});
      }
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto object = BIVY_TRY(type_.read(session, request.id));
    if (!object || !markOn(session, *object, request.uid)) return sdk::notFound();
    if (object->deleting) return sdk::removing();
    if (object->tags.contains(aws::kKeepTag)) return aws::keptByTag();
    return deleteUnlessUsed(session, type_, *object);
  }

  const DataType& type_;
  std::string kind_;
};

/// A link, so that a live cluster can gain or lose it with nothing replaced. Its id is the
/// profile's.
class PolicyLink final : public sdk::Kind<Session, VolumePolicySpec> {
  KindInfo info() const override { return {kVolumePolicy}; }

  Result<Observation> create(Session& session, const VolumePolicySpec& spec,
                             const CreateRequest& request) const override {
    const auto& profile = aws::idOf(request, spec.profile);
    aws::Params params{{"InstanceProfileName", profile}};
    aws::addTags(params, "Tags.member", {{kPolicyTag, kDelete}});
    BIVY_TRY(session.client.query(aws::kIam, "TagInstanceProfile", std::move(params)));
    return Observation{Presence::Ready, profile};
  }

  Result<Observation> status(Session& session, const VolumePolicySpec& spec,
                             const StatusRequest& request) const override {
    const auto& profile = aws::idOf(request, spec.profile);
    if (!deletesAll(BIVY_TRY(aws::getProfile(session, profile)))) {
      return Observation{Presence::Absent};
    }
    return Observation{Presence::Ready, profile};
  }

  /// The link is listed so that it outlasts the data, also what shows late.
  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    std::vector<Found> found;
    for (const auto& [profile, mark] : BIVY_TRY(aws::markedProfiles(session, uid))) {
      if (!deletesAll(profile)) continue;
      found.push_back({.kind = kVolumePolicy,
                       .id = profile.text("InstanceProfileName"),
                       .mark = {mark.uid, mark.name, mark.provider, kVolumePolicy},
                       .unmarked = true,
                       .after = aws::allOf(
                           {kCluster, kReclaimCheck, kPersistentVolume, kSnapshot, kFileSystem}),
                       .before = aws::allOf({aws::kInstanceProfile})});
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto profile = BIVY_TRY(aws::getProfile(session, request.id));
    if (!session.markIn(aws::iamTags(profile), request.uid)) return sdk::notFound();
    return aws::removalOf(session.client.query(
        aws::kIam, "UntagInstanceProfile",
        {{"InstanceProfileName", request.id}, {"TagKeys.member.1", kPolicyTag}}));
  }
};

}  // namespace

Result<Suspects> findVolumes(Session& session, const Owners& owners) {
  return findData(session, volumeType(), owners);
}

Result<Suspects> findSnapshots(Session& session, const Owners& owners) {
  return findData(session, snapshotType(), owners);
}

Result<Suspects> findFileSystems(Session& session, const Owners& owners) {
  return findData(session, fileSystemType(), owners);
}

Result<bool> dataAwaitsAnswer(const Session& session, const std::string& uid,
                              const std::string& clusterName) {
  for (const auto* type : dataTypes()) {
    if (!BIVY_TRY(awaitingAnswer(session, *type, uid, clusterName)).empty()) return true;
  }
  return false;
}

aws::Kinds dataKinds() {
  const auto policyReader = std::make_shared<ReclaimPolicyReader>();
  auto kinds = aws::makeKinds<PolicyLink>();
  kinds.push_back(std::make_unique<ReclaimCheck>(policyReader));
  for (const auto* type : dataTypes()) {
    kinds.push_back(std::make_unique<Data>(*type, policyReader));
    kinds.push_back(std::make_unique<KeptData>(*type));
  }
  return kinds;
}

}  // namespace bivy::eks
