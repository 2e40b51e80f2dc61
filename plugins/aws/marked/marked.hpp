#pragma once

// Resources that hand their mark out, so that other programs create objects with it. The `aws` and
// `terraform` providers are built on this.
//
// Only the anchor carries the expiry, hold and labels that are in force. Every other object has the
// first expiry, which counts once the anchor is gone.

#include "plugins/aws/provider.hpp"

namespace bivy::aws::marked {

/// The kind and the part key of the anchor: a free SSM parameter that is made first and goes last.
/// Its outputs are `tags` (the mark for users to hand out) and `region`.
inline constexpr const char* kAnchor = "anchor";
/// The part key in the anchor's output `tags`. No plan may have a part with this key.
inline constexpr const char* kHandedOutPart = "handed-out";

/// When the resource began, by AWS's clock.
inline constexpr const char* kSinceTag = "bivy.dev/since";

PlannedPart anchorPart();

/// The mark for the objects of a part that has `kAnchor` among its needs. It has that part's key
/// and attempt and the first expiry, but no hold and no labels.
Tags handedOutTags(const PartRequest& request);

enum class Reach {
  Regional,
  /// Every region shows the object, as with IAM and Route 53. Only the anchor's region lists it.
  Global,
};

/// Returns the entry for a listed object if it is ours to remove. An object that bears the mark but
/// has `kKeepTag`, or is older than the resource, gets a notice instead. Every kind's listing uses
/// this; the caller adds `before`, `after` and `userNamed`, but nothing about the anchor.
std::optional<Found> claim(Session& session, const UidFilter& uid, std::string_view kind,
                           const std::string& id, const Tags& tags, std::optional<Time> created,
                           Reach reach = Reach::Regional);

/// For `destroy`, with the tags that it has just read (rule 6). Returns the reply to give if the
/// object must stay, and no value if it may be deleted.
std::optional<Removal> spare(const Session& session, const DestroyRequest& request,
                             const Tags& tags, std::optional<Time> created = std::nullopt);

/// An object that was created before this time is not claimed, so a kind whose listing omits tags
/// need not read it. The time allows for skew. There is none in a listing for all uids, or when the
/// resource's start is unknown.
std::optional<Time> oldestOfInterest(Session& session, const UidFilter& uid);

/// The anchor, the kinds of this folder, and those of `services`.
Kinds allKinds();

/// Opens a session for the same account and provider in another region.
using RegionOpener = std::function<Result<Session>(const std::string& region)>;

/// Finishes a listing of `allKinds()`. It adds debris and what the tagging API shows, puts every
/// object before its anchor, and leaves on each only the terms that are in force.
void completeDiscovery(Discovery& discovery, Session& session, const UidFilter& uid,
                       const RegionOpener& openRegion);

/// The base of a provider that hands its mark out. It has all the kinds that can be removed.
template <class Config>
class MarkedProvider : public AwsProvider<Config> {
 public:
  explicit MarkedProvider(std::string name) : AwsProvider<Config>(std::move(name)) {
    for (auto& kind : allKinds()) this->add(std::move(kind));
  }

  Result<Discovery> discover(Session& session, const UidFilter& uid) override {
    // `AwsProvider` would judge denied reads by the journal, which has none of these objects.
    auto discovery = BIVY_TRY(this->listKinds(session, uid));
    completeDiscovery(discovery, session, uid,
                      [&](const std::string& region) { return openRegion(session, region); });
    return discovery;
  }

 protected:
  /// Opens a session like `session`, with its hints, in another region.
  Result<Session> openRegion(const Session& session, const std::string& region) {
    auto other = BIVY_TRY(this->open(session.client.host(), scopeIn(session, region)));
    other.hints = session.hints;
    return other;
  }

  /// As in `AwsProvider`, and declares that the mark is handed out.
  Result<Description> describeWith(std::string summary, std::string_view configSchema,
                                   std::string_view outputsSchema) const {
    auto description = BIVY_TRY(
        AwsProvider<Config>::describeWith(std::move(summary), configSchema, outputsSchema));
    description.handsOutMark = true;
    return description;
  }

 private:
  static Scope scopeIn(const Session& session, const std::string& region) {
    const auto& identity = session.client.identity();
    Scope scope{.identity = {{"partition", identity.partition},
                             {"account", identity.account},
                             {"region", region}},
                .access = {{"region", region}}};
    if (!identity.assumeRole.empty()) scope.access["assumeRole"] = identity.assumeRole;
    return scope;
  }
};

}  // namespace bivy::aws::marked
