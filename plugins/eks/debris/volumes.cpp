// The EBS volumes of persistent claims. They hold data, so they go in two steps: the cluster is
// asked for their reclaim policies, and its answer is written on each as a tag; then each is
// deleted, or is kept under a mark of its own. Either step can be repeated from the tags alone.

#include "plugins/aws/eks/objects.hpp"
#include "plugins/eks/debris.hpp"

#include <bivy/aws/encoding.hpp>

#include <algorithm>
#include <array>
#include <mutex>
#include <span>

namespace bivy::eks {
namespace {

using aws::kEbsVolume;
using aws::Session;
using aws::Xml;

constexpr const char* kKeptVolume = "kept-volume";

/// On a volume: `kDelete`, `kRetain`, or else why the cluster gave neither answer.
constexpr const char* kAnswerTag = "eks.bivy.dev/reclaim";
constexpr const char* kDelete = "delete";
constexpr const char* kRetain = "retain";
/// On the instance profile, which outlasts all debris: `kDelete`, for `volumes: delete`.
constexpr const char* kPolicyTag = "eks.bivy.dev/volumes";

constexpr std::size_t kLongestTagValue = 255;
constexpr std::size_t kMostTaggedAtOnce = 200;
/// How long the cluster's API may keep failing before it counts as one that cannot be asked.
constexpr Duration kPatience = 30s;
/// How long an answer or a failure is remembered.
constexpr Duration kMemory = 1min;
constexpr Duration kUndecidedLife = std::chrono::days(7);

const kube::Type kPersistentVolumes{"v1", "PersistentVolume", "persistentvolumes", false};

/// How the tags of kops and Cluster API begin. `KubernetesCluster` is not among them, as the EBS
/// driver writes that too.
constexpr std::array kInstallerPrefixes{"k8s.io/etcd/", "k8s.io/role/", "kops.k8s.io/",
                                        "sigs.k8s.io/cluster-api-provider-aws/"};

bool isOtherInstallers(const aws::Tags& tags) {
  return std::ranges::any_of(tags, [](const auto& tag) {
    return std::ranges::any_of(kInstallerPrefixes,
                               [&](const char* prefix) { return tag.first.starts_with(prefix); });
  });
}

/// Whether the EBS driver, or the in-tree one before it, made the volume for a claim.
bool isForClaim(const aws::Tags& tags) {
  return tags.contains("CSIVolumeName") || tags.contains("kubernetes.io/created-for/pv/name");
}

bool isGone(const Xml& volume) { return volume.name.empty() || volume.text("status") == "deleted"; }

std::optional<Suspect> suspectVolume(const Xml& volume) {
  const auto tags = aws::ec2Tags(volume);
  const Claims claims(tags);
  const bool goesWithInstance = volume.text("attachmentSet/item/deleteOnTermination") == "true";
  if (!claims.made || claims.untouchable || goesWithInstance || isGone(volume)) return {};
  const bool answered = tags.contains(kAnswerTag);
  return Suspect{.id = volume.text("volumeId"),
                 .clusters = claims.clusters,
                 .created = parseTime(volume.text("createTime")),
                 .keep = claims.keep,
                 .zone = answered ? "" : volume.text("availabilityZone"),
                 .ofOtherInstaller = isOtherInstallers(tags),
                 .awaitsAnswer = !answered && volume.text("status") != "deleting"};
}

Result<> putTags(Session& session, std::span<const std::string> ids, const aws::Tags& tags) {
  aws::Params params;
  for (const auto& id : ids) params.emplace(fmt::format("ResourceId.{}", params.size() + 1), id);
  aws::addTags(params, "Tag", tags);
  return aws::withoutValue(session.client.query(aws::kEc2, "CreateTags", std::move(params)));
}

Result<Removal> deleteVolume(Session& session, const Xml& volume) {
  Error inUse{ErrorClass::InUse, "the volume is attached", true};
  for (const auto& attachment : volume.items("attachmentSet")) {
    if (attachment.text("status") == "detached") continue;
    inUse.holders.push_back({"instance", attachment.text("instanceId")});
  }
  if (!inUse.holders.empty()) return Failure(std::move(inUse));
  const auto accepted = BIVY_TRY(aws::ifFound(
      session.client.query(aws::kEc2, "DeleteVolume", {{"VolumeId", volume.text("volumeId")}})));
  return accepted ? sdk::removing() : sdk::notFound();
}

bool deletesAll(const Xml& profile) {
  return aws::valueOf(aws::iamTags(profile), kPolicyTag) == kDelete;
}

/// `kDelete` or `kRetain` for each EBS volume that a PersistentVolume of the cluster stands for.
Result<StringMap> reclaimPolicies(const Entrance& entrance) {
  BIVY_TRY(entrance.knock(kPersistentVolumes));
  StringMap policies;
  BIVY_TRY(entrance.client.forEach(kPersistentVolumes, {}, [&](const Json& volume) {
    const bool deletes = kube::textAt(volume, "/spec/persistentVolumeReclaimPolicy") == "Delete";
    for (const char* field : {"/spec/csi/volumeHandle", "/spec/awsElasticBlockStore/volumeID"}) {
      // The in-tree driver writes aws://ZONE/ID.
      auto& policy = policies[aws::nameInArn(kube::textAt(volume, field))];
      if (policy != kRetain) policy = deletes ? kDelete : kRetain;
    }
  }));
  return policies;
}

/// The answer for the volumes of a cluster that gives none, as a tag can hold it.
std::string noAnswer(std::string_view why) {
  auto text = fmt::format("the cluster could not be asked for its reclaim policy ({})", why);
  if (text.size() > kLongestTagValue) text = text.substr(0, kLongestTagValue - 4) + "...)";
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

/// Asks clusters what is to become of their volumes. Several threads may use it at once.
///
/// It remembers answers for a short while, because a slow one can outlast the intent under which it
/// was to be written. What it remembers is never needed after a crash.
class Inquirer {
 public:
  /// A value of `kAnswerTag` for each of the volumes, by id. It fails while asking again may help.
  Result<StringMap> answersFor(Session& session, const std::string& uid, const std::string& cluster,
                               const std::vector<Xml>& volumes) {
    auto answers = recall(session.client.host().now(), volumes);
    if (answers.size() == volumes.size()) return answers;
    answers = BIVY_TRY(ask(session, uid, cluster, volumes));
    const std::scoped_lock lock(mutex_);
    failures_.erase(uid);
    for (const auto& [id, answer] : answers) answers_[id] = {answer, session.client.host().now()};
    return answers;
  }

 private:
  struct Remembered {
    std::string answer;
    Time at;
  };

  struct Failures {
    Time first;
    Time last;
  };

  StringMap recall(Time now, const std::vector<Xml>& volumes) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(answers_, [&](const auto& each) { return now - each.second.at > kMemory; });
    std::erase_if(failures_, [&](const auto& each) { return now - each.second.last > kMemory; });
    StringMap known;
    for (const auto& volume : volumes) {
      const auto entry = answers_.find(volume.text("volumeId"));
      if (entry != answers_.end()) known[entry->first] = entry->second.answer;
    }
    return known;
  }

  /// Notes a failure, and returns true if those of `uid` have lasted too long.
  bool givesUp(const std::string& uid, Time now) {
    const std::scoped_lock lock(mutex_);
    auto& failures = failures_.try_emplace(uid, now, now).first->second;
    failures.last = now;
    return now - failures.first >= kPatience;
  }

  Result<StringMap> ask(Session& session, const std::string& uid, const std::string& cluster,
                        const std::vector<Xml>& volumes) {
    StringMap answers;
    const auto forAll = [&](const std::string& answer) {
      for (const auto& volume : volumes) answers[volume.text("volumeId")] = answer;
      return answers;
    };
    const auto profiles = BIVY_TRY(aws::markedProfiles(session, uid));
    if (std::ranges::any_of(profiles, deletesAll, &aws::MarkedObject::object)) {
      return forAll(kDelete);
    }
    const auto entrance = BIVY_TRY(enter(session, cluster));
    if (!entrance || !session.markIn(entrance->cluster.tags, uid)) {
      return forAll(noAnswer("it was not running"));
    }

    auto policies = reclaimPolicies(*entrance);
    if (!policies) {
      const auto& error = policies.error();
      // Credentials that have expired say nothing about the cluster.
      const bool isOurFault = error.code == kBadCredentials || error.code == kWrongScope;
      if (isOurFault) return Failure(error);
      if (!error.retryable() || givesUp(uid, session.client.host().now())) {
        return forAll(noAnswer(error.message));
      }
      return refuse(ErrorClass::Transient, "{}; trying for {} before its volumes are set aside",
                    error.message, formatDuration(kPatience));
    }
    for (const auto& volume : volumes) {
      const auto& id = volume.text("volumeId");
      // Deleting a PersistentVolume whose policy is Retain leaves just such a volume.
      const char* unlisted = isForClaim(aws::ec2Tags(volume))
                                 ? "it was made for a claim, but has no PersistentVolume"
                                 : kDelete;
      answers[id] = policies->try_emplace(id, unlisted).first->second;
    }
    return answers;
  }

  std::mutex mutex_;
  /// By the volume's id.
  std::map<std::string, Remembered> answers_;
  /// By uid.
  std::map<std::string, Failures> failures_;
};

/// Its id is the cluster's name. It is gone once each of the cluster's volumes has its answer.
class ReclaimCheck final : public Debris {
 public:
  explicit ReclaimCheck(std::shared_ptr<Inquirer> inquirer) : inquirer_(std::move(inquirer)) {}

 private:
  KindInfo info() const override { return {kReclaimCheck}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    // The volumes are read first, so that the cluster's answer is the newer of the two.
    const auto ids = BIVY_TRY(volumesAwaitingAnswer(session, request.uid, request.id));
    const auto volumes = BIVY_TRY(aws::describeIn(session, kEbsVolume, kEbsVolume, ids));
    std::map<std::string, Names> idsByAnswer;
    for (const auto& [id, answer] :
         BIVY_TRY(inquirer_->answersFor(session, request.uid, request.id, volumes))) {
      idsByAnswer[answer].push_back(id);
    }
    for (const auto& [answer, alike] : idsByAnswer) {
      for (std::span rest(alike); !rest.empty();) {
        const auto batch = rest.first(std::min(rest.size(), kMostTaggedAtOnce));
        BIVY_TRY(putTags(session, batch, {{kAnswerTag, answer}}));
        rest = rest.subspan(batch.size());
      }
    }
    return sdk::removed();
  }

  std::shared_ptr<Inquirer> inquirer_;
};

/// The uid of the volumes that `owner` leaves for one reason. It is derived rather than drawn, so
/// that a repeated destroy writes the same mark, and knows it again.
std::string keptUid(const std::string& owner, bool retained) {
  constexpr std::size_t kUidLength = 32;
  return aws::sha256Hex(fmt::format("{} {} volumes", owner, retained ? "retained" : "undecided"))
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

class Volume final : public Debris {
 public:
  explicit Volume(std::shared_ptr<Inquirer> inquirer) : inquirer_(std::move(inquirer)) {}

 private:
  KindInfo info() const override { return {.name = kPersistentVolume, .typicalTime = 5s}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto volume = BIVY_TRY(aws::describeOne(session, kEbsVolume, request.id));
    if (isGone(volume)) return sdk::notFound();
    if (volume.text("status") == "deleting") return sdk::removing();
    const auto tags = aws::ec2Tags(volume);
    auto answer = aws::valueOf(tags, kAnswerTag);
    const auto mark = session.markIn(tags, keptUid(request.uid, answer == kRetain));
    const auto suspect = suspectVolume(volume);
    if (!mark && !suspect) return sdk::notFound();
    if (tags.contains(aws::kKeepTag)) return aws::keptByTag();
    if (mark) return keptUnder(session, *mark, answer);

    // Reads may lag behind the check's tags.
    if (answer.empty()) {
      answer = BIVY_TRY(inquirer_->answersFor(session, request.uid, *suspect->clusters.begin(),
                                              {volume}))
                   .at(request.id);
    }
    return answer == kDelete ? deleteVolume(session, volume) : keep(session, request, answer);
  }

  /// It may be attached, as nothing but its tags changes.
  static Result<Removal> keep(Session& session, const DestroyRequest& request,
                              const std::string& answer) {
    const auto profiles = BIVY_TRY(aws::markedProfiles(session, request.uid));
    const auto owner = profiles.empty() ? request.uid : profiles.front().mark.name;
    const bool retained = answer == kRetain;
    Terms terms{.hold = retained};
    if (!retained) {
      terms.expires =
          std::chrono::ceil<std::chrono::seconds>(session.client.now() + kUndecidedLife);
    }
    // With the owner's labels, a repeat of the sweep that named them would take the volume.
    const Mark mark{keptUid(request.uid, retained),
                    owner + "/volumes",
                    session.provider,
                    kKeptVolume,
                    1,
                    terms};
    BIVY_TRY(putTags(session, {&request.id, 1}, tagsOf(mark, {{kAnswerTag, answer}})));
    return keptUnder(session, mark, answer);
  }

  std::shared_ptr<Inquirer> inquirer_;
};

/// A volume that has outlived its resource. Only a sweep removes it.
class KeptVolume final : public sdk::Removable<Session> {
  KindInfo info() const override { return {.name = kKeptVolume, .typicalTime = 5s}; }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    std::vector<Found> found;
    // The search for debris reads the same listing.
    for (const auto& volume : BIVY_TRY(describeAll(session, kEbsVolume))) {
      const auto tags = aws::ec2Tags(volume);
      const auto mark = session.markIn(tags, uid);
      if (!mark || mark->part != kKeptVolume || isGone(volume)) continue;
      if (tags.contains(aws::kKeepTag)) {
        session.notices.push_back(aws::keepNotice(kKeptVolume, volume.text("volumeId")));
      } else {
        found.push_back({.kind = kKeptVolume, .id = volume.text("volumeId"), .mark = *mark});
      }
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto volume = BIVY_TRY(aws::describeOne(session, kEbsVolume, request.id));
    const auto tags = aws::ec2Tags(volume);
    if (isGone(volume) || !session.markIn(tags, request.uid)) return sdk::notFound();
    if (volume.text("status") == "deleting") return sdk::removing();
    return tags.contains(aws::kKeepTag) ? aws::keptByTag() : deleteVolume(session, volume);
  }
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

  /// It is listed so that it outlasts the volumes, also those that show late.
  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    std::vector<Found> found;
    for (const auto& [profile, mark] : BIVY_TRY(aws::markedProfiles(session, uid))) {
      if (!deletesAll(profile)) continue;
      found.push_back({.kind = kVolumePolicy,
                       .id = profile.text("InstanceProfileName"),
                       .mark = {mark.uid, mark.name, mark.provider, kVolumePolicy},
                       .unmarked = true,
                       .after = aws::allOf({kCluster, kReclaimCheck, kPersistentVolume}),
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

Result<Suspects> findVolumes(Session& session, const Names& /*ownVpcs*/) {
  return suspectsAmong(BIVY_TRY(describeAll(session, kEbsVolume)), suspectVolume);
}

aws::Kinds volumeKinds() {
  const auto inquirer = std::make_shared<Inquirer>();
  auto kinds = aws::makeKinds<KeptVolume, PolicyLink>();
  kinds.push_back(std::make_unique<ReclaimCheck>(inquirer));
  kinds.push_back(std::make_unique<Volume>(inquirer));
  return kinds;
}

}  // namespace bivy::eks
