#pragma once

// The requests and replies of the plugin verbs. Their JSON form is the ABI: members may be
// added, never renamed or removed.

#include <bivy/error.hpp>
#include <bivy/json.hpp>
#include <bivy/mark.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

struct KindInfo {
  std::string name;
  /// The cloud takes `PartRequest::token`, so an unanswered create may be repeated at once.
  bool takesToken = false;
  /// The mark of such a part holds `Terms`, and `retag` can rewrite them.
  bool retaggable = false;
  /// How long such a part usually takes to come or go, which paces the polling.
  Duration typicalTime{};
  /// The cloud may make the part again after its removal, so `destroy` is repeated one settle
  /// later.
  bool comesBack = false;
  /// A program makes the part, so a create with no answer may have made any share of it. `destroy`
  /// is then called even if no listing shows the part, with its key for an id, and again once the
  /// doubt has ended. The next create starts by replacing the part.
  bool madeByProgram = false;
  /// With `madeByProgram`: the next create goes on from `saved` instead. bivy first removes the
  /// objects of other kinds that `discover` lists under the part's key, and replaces the part only
  /// if that create meets a `Conflict`.
  bool resumes = false;
};
BOOST_DESCRIBE_STRUCT(KindInfo, (),
                      (name, takesToken, retaggable, typicalTime, comesBack, madeByProgram,
                       resumes))

struct Description {
  std::string name;
  std::string version;
  std::string summary;
  /// Both schemas use the subset of JSON Schema that docs/plugins.md lists.
  Json configSchema;
  Json outputsSchema;
  /// The top-level config fields that say where a resource lives. They hold text, and no secret.
  std::vector<std::string> scopeKeys;
  /// How long a call may take to show.
  Duration settle{};
  int maxLabels = 10;
  int maxLabelKeyLength = 112;
  std::vector<KindInfo> kinds;

  // bivyd and the Kubernetes controller confine a provider by the members below. bivy fills in each
  // one that a plugin leaves out; docs/plugins.md has the defaults.

  /// Whether a config can make the provider run commands or write files on this machine.
  std::optional<bool> runsPrograms;
  /// The scope keys that choose among the machine's stored credentials. An account of bivyd may set
  /// them only to its `clouds`.
  std::optional<std::vector<std::string>> cloudKeys;
  /// The scope keys that name an identity to assume. An account may set them only to its `roles`.
  std::optional<std::vector<std::string>> roleKeys;
  /// The prefixes of the environment variables that hold the provider's credentials.
  std::optional<std::vector<std::string>> credentialVariables;
  /// The system directories in which the provider looks for credential files.
  std::optional<std::vector<std::string>> credentialDirectories;
  /// The variables that keep the provider from using the machine's own identity.
  std::optional<StringMap> confinedEnvironment;

  /// Others create objects with the resource's mark, in calls that bivy does not see. A destroy
  /// therefore lasts at least one settle.
  bool handsOutMark = false;
  /// With `runsPrograms`: a destroy uses programs and files only through `Host::run` and
  /// `Host::workspace`, so it may go on as far as it can where those are refused.
  bool destroysWithoutPrograms = false;
  /// A provider that has the verb `inventory` sets this. Providers with the same text share their
  /// scopes, and each can take the inventory for all of them.
  std::string inventoryGroup;
};
BOOST_DESCRIBE_STRUCT(Description, (),
                      (name, version, summary, configSchema, outputsSchema, scopeKeys, settle,
                       maxLabels, maxLabelKeyLength, kinds, runsPrograms, cloudKeys, roleKeys,
                       credentialVariables, credentialDirectories, confinedEnvironment,
                       handsOutMark, destroysWithoutPrograms, inventoryGroup))

struct DescribeRequest {
  using Reply = Description;
};
BOOST_DESCRIBE_STRUCT(DescribeRequest, (), ())

/// Where a resource lives.
struct Scope {
  /// bivy compares the identity: an empty listing under another one proves nothing.
  StringMap identity;
  /// bivy stores the access and passes it to later `scope` calls, so fill in any defaults.
  StringMap access;

  bool operator==(const Scope&) const = default;
};
BOOST_DESCRIBE_STRUCT(Scope, (), (identity, access))

/// Asks where the operator's credentials lead.
struct ScopeRequest {
  using Reply = Scope;
  StringMap access;
};
BOOST_DESCRIBE_STRUCT(ScopeRequest, (), (access))

/// One object or link, which one mutating call makes.
struct PlannedPart {
  /// Unique in its plan, the same in every plan of that config, and short enough for a mark.
  std::string key;
  std::string kind;
  /// Any difference replaces the part, unless `Plan::updatable` names it.
  JsonObject spec;
  /// Parts that are ready before this one is made, and are removed after it.
  std::vector<std::string> needs;
  /// Those of `needs` that it cannot outlive: its container, or a link's ends.
  std::vector<std::string> goesWith;
  /// It is deleted by a name that the user chose, which a stranger may take next.
  bool userNamed = false;

  bool operator==(const PlannedPart&) const = default;
};
BOOST_DESCRIBE_STRUCT(PlannedPart, (), (key, kind, spec, needs, goesWith, userNamed))

struct Plan {
  std::vector<PlannedPart> parts;
  /// The resource's outputs. At any depth, `partOutput(…)` stands for a value that comes later.
  JsonObject outputs;
  /// Warnings are shown to the user, and stop nothing.
  std::vector<std::string> warnings;
  /// The key of a part whose outputs all become the resource's too, if their names come later.
  std::optional<std::string> outputsOf;
  /// The keys of the parts that `update` can take from their known spec to this plan's. The SDK
  /// fills this in from `Kind::canUpdate`.
  std::vector<std::string> updatable;
};
BOOST_DESCRIBE_STRUCT(Plan, (), (parts, outputs, warnings, outputsOf, updatable))

/// In `Plan::outputs`: an output of a part. `id` is always there.
inline Json partOutput(const std::string& part, const std::string& output) {
  return JsonObject{{"$part", part}, {"$output", output}};
}

/// Asks for a config's parts, and changes nothing. Report a mistake with `invalidField`.
struct PlanRequest {
  using Reply = Plan;
  std::string uid;
  std::string name;
  /// Checked against the schema, with its defaults filled in.
  JsonObject config;
  /// Absent when there is no network, as for `validate`.
  std::optional<Scope> scope;
  /// Keys of the parts that earlier plans have, so that a choice made by looking at the cloud
  /// stays.
  std::vector<std::string> knownParts;
  /// Also make the checks that cost many calls, such as whether quotas have room. An error means
  /// that a create would fail.
  bool check = false;
  /// The folder that relative paths in the config start from. Empty: the working directory.
  std::string directory;
  /// The spec of each known part, as it was made or as its last finished update left it.
  std::map<std::string, JsonObject> knownSpecs;

  /// Returns true if an earlier plan of the resource has the part.
  bool knows(std::string_view key) const {
    return std::ranges::find(knownParts, key) != knownParts.end();
  }

  /// Returns nothing if no earlier plan has the part with a spec of that type.
  template <class Spec>
  std::optional<Spec> knownSpec(const std::string& key) const {
    const auto known = knownSpecs.find(key);
    if (known == knownSpecs.end()) return std::nullopt;
    auto spec = fromJson<Spec>(known->second);
    return spec ? std::optional(*std::move(spec)) : std::nullopt;
  }
};
BOOST_DESCRIBE_STRUCT(PlanRequest, (),
                      (uid, name, config, scope, knownParts, check, directory, knownSpecs))

enum class Presence {
  Absent,
  Pending,
  Ready,
  Failed,
  Deleting,
  Foreign,  ///< Something without our mark has the name.
};
BOOST_DESCRIBE_ENUM(Presence, Absent, Pending, Ready, Failed, Deleting, Foreign)

struct Observation {
  Presence state = Presence::Pending;
  /// The same text from `create`, `status` and `discover`, and enough for `destroy`.
  std::string id;
  JsonObject outputs;
  /// Why it failed, or what it waits for.
  std::string reason;
  /// For the part that `Plan::outputsOf` names: those of `outputs` that are secret.
  std::vector<std::string> secretOutputs;
  /// From `status`: how the object differs from its spec in what `update` can change, such as
  /// `desiredSize is 7, not 5`.
  std::vector<std::string> drift;
};
BOOST_DESCRIBE_STRUCT(Observation, (), (state, id, outputs, reason, secretOutputs, drift))

/// A ready part that another one needs.
struct Need {
  std::string id;
  JsonObject outputs;
};
BOOST_DESCRIBE_STRUCT(Need, (), (id, outputs))

/// Identifies one attempt at a part. Every call of that attempt gets the same values.
struct PartRequest {
  Scope scope;
  std::string kind;
  Mark mark;
  JsonObject spec;
  std::map<std::string, Need> needs;
  /// An idempotency token of at most 64 characters.
  std::string token;
  /// 32 secret random bytes in hex, for deriving a key that must survive a crash.
  std::string seed;
  /// What the part's programs have saved; see `Program::save`.
  JsonObject saved;
  /// As in `PlanRequest`. Keep it out of a spec, or a create from another checkout replaces the
  /// part.
  std::string directory;
  /// When the resource began, by the cloud's clock.
  std::optional<Time> startedAt;
};
BOOST_DESCRIBE_STRUCT(PartRequest, (),
                      (scope, kind, mark, spec, needs, token, seed, saved, directory, startedAt))

/// Starts one part with one mutating call that carries the mark. The reply has its id.
struct CreateRequest : PartRequest {
  using Reply = Observation;
};
BOOST_DESCRIBE_STRUCT(CreateRequest, (PartRequest), ())

/// Reads one part: by id, or without one by the uid, part and attempt of its mark.
struct StatusRequest : PartRequest {
  using Reply = Observation;
  std::string id;
};
BOOST_DESCRIBE_STRUCT(StatusRequest, (PartRequest), (id))

/// The state is `Ready` once the part is as its spec says, `Pending` to be called again, and
/// `Failed` if the cloud has given the change up. An object without our mark is `Foreign`.
struct UpdateStep : Observation {
  /// The cloud's id of a change that is under way. The next request brings it back.
  std::string operation;
};
BOOST_DESCRIBE_STRUCT(UpdateStep, (Observation), (operation))

/// Takes one step from what the cloud shows of a ready part towards `spec`. The id stays the same.
/// `token` is the update's own, and is new once it has failed.
struct UpdateRequest : PartRequest {
  using Reply = UpdateStep;
  std::string id;
  /// The known spec, and then those of updates that never finished. Change only the fields in which
  /// one of them differs from `spec`, since others may have changed the rest on purpose.
  std::vector<JsonObject> previous;
  /// From the latest reply. It is empty after a reply that was lost, too.
  std::string operation;
};
BOOST_DESCRIBE_STRUCT(UpdateRequest, (PartRequest), (id, previous, operation))

/// Why an object that holds data was left in the cloud, under a mark with a uid of its own.
struct Kept {
  std::string reason;
  /// How to keep or remove it.
  std::string advice;
  /// Nobody asked for it to stay, so the destroy is not reported as a success.
  bool undecided = false;

  bool operator==(const Kept&) const = default;
};
BOOST_DESCRIBE_STRUCT(Kept, (), (reason, advice, undecided))

struct Removal {
  /// `Absent`, or `Deleting` to be called again. A stranger's object under our name is `Absent`.
  Presence state = Presence::Deleting;
  /// The cloud accepted a delete or shows one under way, as opposed to not knowing the object.
  bool acknowledged = false;
  std::string reason;
  /// With `Absent`: the object stays, and no longer belongs to the resource.
  std::optional<Kept> kept;
};
BOOST_DESCRIBE_STRUCT(Removal, (), (state, acknowledged, reason, kept))

/// One step towards a part's absence. An `InUse` error names its holders.
struct DestroyRequest {
  using Reply = Removal;
  Scope scope;
  std::string uid;
  std::string kind;
  std::string id;
  /// Absent when only the mark is known.
  std::optional<JsonObject> spec;
  /// When the teardown began.
  Time since;
  /// What the resource depends on is being destroyed too.
  bool dependenciesGoing = false;
  /// What the part's programs have saved; see `Program::save`.
  JsonObject saved;
  /// As in `PlanRequest`. It may not exist on this machine.
  std::string directory;
  /// The top-level config fields that refer to a resource that is being destroyed too.
  std::vector<std::string> fieldsGoing;
  /// A part that this one `goesWith` is being removed too, so this one may be left to go with it.
  bool containerGoing = false;
};
BOOST_DESCRIBE_STRUCT(DestroyRequest, (),
                      (scope, uid, kind, id, spec, since, dependenciesGoing, saved, directory,
                       fieldsGoing, containerGoing))

struct Found {
  std::string kind;
  std::string id;
  /// For a link or debris: the uid that owns it and, if known, the part that it belongs to.
  Mark mark;
  /// A part made it, not bivy; or it is a link, which has no mark of its own.
  bool unmarked = false;
  bool userNamed = false;
  /// It is removed after these and before those. An empty id means all of that kind with its uid.
  std::vector<ObjectRef> after;
  std::vector<ObjectRef> before;
};
BOOST_DESCRIBE_STRUCT(Found, (), (kind, id, mark, unmarked, userNamed, after, before))

struct Unlisted {
  std::string kind;
  Error error;
  /// In a listing for all: the uids that provably own none of what could not be read.
  std::vector<std::string> unaffected;
};
BOOST_DESCRIBE_STRUCT(Unlisted, (), (kind, error, unaffected))

struct Discovery {
  std::vector<Found> found;
  /// Kinds that could not be listed to the end. With any, the listing proves no absence.
  std::vector<Unlisted> unlisted;
  /// For the user: look-alikes that are not provably ours, and containers that were not entered.
  std::vector<std::string> notices;
};
BOOST_DESCRIBE_STRUCT(Discovery, (), (found, unlisted, notices))

/// What the journal has of a part, whether that is planned, made or gone.
struct KnownPart {
  std::string kind;
  /// Empty until a create has been answered.
  std::string id;
  JsonObject spec;
  JsonObject outputs;
  std::string key;
  /// A create that may have taken effect was sent.
  bool sent = false;
  /// The part has been removed since.
  bool gone = false;
  JsonObject saved;
};
BOOST_DESCRIBE_STRUCT(KnownPart, (), (kind, id, spec, outputs, key, sent, gone, saved))

/// Lists what bears this provider's mark, and its debris: for one uid, or for all.
struct DiscoverRequest {
  using Reply = Discovery;
  Scope scope;
  std::optional<std::string> uid;

  // The rest are hints for a cloud that cannot filter by tag. A provider may ignore them.

  /// When the sweep or teardown began. An object that was read since then, and was someone else's,
  /// need not be read again.
  std::optional<Time> since;
  /// The parts of `uid`. Absent when there is no journal. It may be an outdated copy.
  std::optional<std::vector<KnownPart>> journal;
  /// In a listing for all: uids that may be left out.
  std::vector<std::string> ignore;
  /// As in `DestroyRequest`, for the listings of a destroy.
  std::vector<std::string> fieldsGoing;
};
BOOST_DESCRIBE_STRUCT(DiscoverRequest, (), (scope, uid, since, journal, ignore, fieldsGoing))

struct Retagged {
  /// There was nothing of ours to write on.
  bool absent = false;
};
BOOST_DESCRIBE_STRUCT(Retagged, (), (absent))

/// Makes the terms and the origin on a part those of `mark`.
struct RetagRequest {
  using Reply = Retagged;
  Scope scope;
  std::string kind;
  std::string id;
  Mark mark;
  /// The hold and labels that may be on it now. Those that `mark` lacks are to be removed.
  Terms previous;
};
BOOST_DESCRIBE_STRUCT(RetagRequest, (), (scope, kind, id, mark, previous))

enum class Severity {
  Ok,
  Warning,  ///< A first run works, but not every config does.
  Problem,  ///< A first run fails, or cannot be cleaned up.
};
BOOST_DESCRIBE_ENUM(Severity, Ok, Warning, Problem)
template <>
inline constexpr bool kLowerCamelCase<Severity> = true;

/// The result of one check.
struct CheckResult {
  /// What was checked, in a word or two, such as `quota: VPCs`.
  std::string check;
  Severity severity = Severity::Ok;
  std::string message;
  /// What to do, unless the severity is `Ok`.
  std::string advice;
};
BOOST_DESCRIBE_STRUCT(CheckResult, (), (check, severity, message, advice))

struct Diagnosis {
  std::vector<CheckResult> findings;
};
BOOST_DESCRIBE_STRUCT(Diagnosis, (), (findings))

/// Checks, changing nothing, what only the provider knows that a first run needs: quotas, programs,
/// and reads that an empty listing does not try. bivy checks credentials, clock and listing itself.
struct DiagnoseRequest {
  using Reply = Diagnosis;
  Scope scope;
};
BOOST_DESCRIBE_STRUCT(DiagnoseRequest, (), (scope))

struct Regions {
  std::vector<Scope> scopes;
  /// With no scopes: which credentials are missing. Credentials that fail are an error instead.
  std::string reason;
};
BOOST_DESCRIBE_STRUCT(Regions, (), (scopes, reason))

/// Asks where to look for marks: in the scope of `access`, or in all regions beside it.
struct RegionsRequest {
  using Reply = Regions;
  StringMap access;
  bool all = false;
};
BOOST_DESCRIBE_STRUCT(RegionsRequest, (), (access, all))

/// One line of a bill.
struct Charge {
  /// For a person, such as `2 x m5.large`.
  std::string what;
  /// In US dollars. Absent if there is no price; never give zero for that.
  std::optional<double> perHour;
  /// In an estimate: the key of the part for whose life it is charged. Empty: the resource's life.
  std::string part;
};
BOOST_DESCRIBE_STRUCT(Charge, (), (what, perHour, part))

struct Cost {
  /// With no charges, nothing is known of the cost.
  std::vector<Charge> charges;
  /// For the user, such as why a price is missing.
  std::vector<std::string> notices;
};
BOOST_DESCRIBE_STRUCT(Cost, (), (charges, notices))

/// Asks what a config costs. The call is cancelled after a few seconds, and should then return what
/// it knows without the cloud.
struct EstimateRequest {
  using Reply = Cost;
  /// As in `PlanRequest`. Outputs of other resources may still be references.
  JsonObject config;
  /// As in `ScopeRequest`.
  StringMap access;
};
BOOST_DESCRIBE_STRUCT(EstimateRequest, (), (config, access))

/// What one scope shows of one resource.
struct InventoryEntry {
  /// It has the terms that are in force, as far as the scope shows them. Its part does not matter.
  Mark mark;
  /// The resource's own region, if that is not the scope's.
  std::string homeRegion;
  /// Its objects may be in any region.
  bool spansRegions = false;
  std::vector<Charge> charges;
};
BOOST_DESCRIBE_STRUCT(InventoryEntry, (), (mark, homeRegion, spansRegions, charges))

struct Inventory {
  std::vector<InventoryEntry> entries;
  std::vector<Unlisted> unlisted;
  std::vector<std::string> notices;
};
BOOST_DESCRIBE_STRUCT(Inventory, (), (entries, unlisted, notices))

/// Asks what is alive and what it costs, in few calls. Unlike a discovery the reply may lag, so
/// bivy never takes it for proof of absence.
struct InventoryRequest {
  using Reply = Inventory;
  Scope scope;
  /// Those of the `inventoryGroup` whose resources are wanted.
  std::vector<std::string> providers;
  /// When the command began. The requests for all its regions have the same time.
  Time since;
};
BOOST_DESCRIBE_STRUCT(InventoryRequest, (), (scope, providers, since))

}  // namespace bivy
