#pragma once

#include "core/engine/admission.hpp"
#include "core/engine/inventory.hpp"
#include "core/engine/sweep.hpp"
#include "core/manifest/pool.hpp"
#include "core/store/sqlite_store.hpp"

namespace bivy::cli {

using Words = std::vector<std::string>;
using Observed = std::map<std::string, Observation>;

/// What the sweep of one provider has found and done.
struct SweepReport {
  std::string provider;
  /// It is empty for a provider that has no regions.
  std::string region;
  std::vector<JudgedGroup> groups;
  std::vector<Blocker> blockers;
  std::vector<KeptObject> kept;
  /// The garbage that was live in the store, and got a whole destroy.
  Uids delegated;
};

struct RunEnd {
  /// All that is alive in the run's namespace.
  Uids alive;
  /// Those of them that stay because the command has failed.
  Uids kept;
};

struct ClusterToken {
  std::string token;
  Time expires;
};

/// The pools of a store. A method throws as those of `Backend` do.
class Pools {
 public:
  virtual ~Pools() = default;

  virtual void apply(const DeclaredPool& pool) = 0;
  /// Returns the resources of its unclaimed members, which the caller attends to. Fails with
  /// `policy::kNoPool` if there is no such pool.
  virtual Result<Uids> remove(const PoolId& id) = 0;
  /// Lists one namespace, or all. A deleted pool is listed while it has members.
  virtual std::vector<PoolSummary> list(const std::string& namespaceName) = 0;
  /// Returns the resources of a member once they may be used, with the claim's terms on their way
  /// to the marks. It waits as --timeout and --no-wait say, and until an interrupt. The backend
  /// gives `claim.run` its owner. After an error, the claim has no member.
  virtual Result<std::vector<Record>> claim(const PoolId& id, Claim claim) = 0;

  // A server does these by itself.

  enum class Keeping {
    Foreground,  ///< Members are checked for drift first, and the backend is busy while it works.
    Background,  ///< The work prints nothing, and `Backend::idle` does not count it.
  };
  /// Returns the pools of one namespace, or of all, that need a command to keep them.
  virtual std::vector<PoolId> ids(const std::string& /*namespaceName*/) { return {}; }
  /// Has each `Backend::step` work on the pool too, until `stopKeeping` or, in the foreground,
  /// --timeout.
  virtual void keep(const PoolId& /*id*/, Keeping /*keeping*/) {}
  /// Returns why this process cannot fill a pool that it keeps.
  virtual std::optional<Error> errorOf(const PoolId& /*id*/) { return std::nullopt; }
  /// Returns false once no more members will be started while this command lasts.
  virtual bool mayStartMember(const PoolId& /*id*/) { return true; }
  /// Returns once the calls that are out have returned. The next command goes on from there.
  virtual void stopKeeping() {}
};

/// What the commands work against: a store and an engine in this process, or a bivyd. It reads the
/// flags that it needs from its App. A method throws a Refusal if it has changed nothing, and any
/// other exception if it cannot tell.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Prepares for that kind of access. It must come before any read or request.
  virtual void open(StoreAccess access) = 0;

  // How other processes find the same backend.

  virtual std::string defaultNamespace() = 0;
  /// Returns the flags for a command that the user is to type.
  virtual Words flagsForUser() = 0;
  /// Returns the flags for a `bivy` that is to work exactly as this one does.
  virtual Words flagsForProcess() = 0;
  /// Returns the variables for the command of `run` or `exec`.
  virtual StringMap environment() = 0;
  /// Returns a private folder for the files of a run's command. They go when the run ends.
  virtual Result<std::string> folderForRun(const std::string& namespaceName) = 0;
  /// Returns the default folder for a run's artifacts, which the hooks on this machine get from now
  /// on. The caller makes it.
  virtual std::string shareArtifacts(const std::string& namespaceName) = 0;

  // Providers.

  /// Returns the file of each provider, by name. A server does not tell its files.
  virtual StringMap providerFiles() = 0;
  virtual Result<Description> describe(const std::string& provider) = 0;
  /// Works as the core's `preview`, to the depth of --check. For `plan` it adds the costs.
  virtual std::vector<Preview> preview(const std::vector<Manifest>& manifests,
                                       Problems& problems) = 0;
  /// Returns one cost for each record.
  virtual std::vector<Cost> estimate(const std::vector<Record>& records) = 0;
  /// These two need no store, and so no `open`.
  virtual Places findPlaces(const Search& search) = 0;
  virtual Listing takeInventory(const Search& search) = 0;
  /// Returns a token for the cluster of --cluster.
  virtual Result<ClusterToken> clusterToken() = 0;

  // Reads, as in `Store`. A record's secret outputs may be null until `withSecrets`.

  virtual std::optional<Record> get(const std::string& uid) = 0;
  virtual std::optional<Record> latest(const std::string& namespaceName,
                                       const std::string& name) = 0;
  virtual std::vector<Record> list(const Query& query) = 0;
  virtual bool any(const Query& query) = 0;
  virtual Journal journal(const std::string& uid) = 0;
  virtual std::vector<Event> events(const std::string& uid) = 0;
  virtual Record withSecrets(Record record) = 0;
  virtual Result<Group> liveRun(const std::string& namespaceName) = 0;
  /// Asks the cloud about each part.
  virtual Result<Observed> observe(const Record& record) = 0;
  /// Returns the time where the resource lives.
  virtual Time cloudNow(const Record& record) = 0;

  // Requests, as in core/engine. The caller passes the uids that they return to `create` or
  // `attend`.

  virtual Admission admit(const std::vector<Manifest>& manifests, const CreateOptions& options) = 0;
  /// Deletes all or none, with dependents if --cascade is given.
  virtual Uids requestDeletion(const Uids& uids) = 0;
  /// Rolls back the batch of a resource that was destroyed while it was being created.
  virtual Uids requestRollback(const Record& record) = 0;
  virtual Uids applyPolicy(const Uids& uids, std::optional<Time> cloudNow) = 0;
  /// Returns the work for `bivy resume`.
  virtual Backlog takeBacklog(const std::optional<std::string>& namespaceName) = 0;
  virtual Uids beat(const std::string& namespaceName) = 0;
  virtual RunEnd endRun(const std::string& namespaceName, GroupOutcome outcome,
                        std::optional<Duration> keepFor) = 0;

  // Requests that return when their work has ended.

  /// Returns an error if the amendment could not be put in force.
  virtual Result<> amend(const Record& record, const policy::Amendment& amendment) = 0;
  virtual std::vector<SweepReport> sweep(const std::vector<ProviderScope>& scopes,
                                         const Selection& selection, bool removes) = 0;

  virtual Pools& pools() = 0;

  // Work, as in `Engine`. Its events go to the console.

  virtual void create(const Uids& uids, FullTimeoutFor fullTimeoutFor) = 0;
  virtual void attend(const Uids& uids) = 0;
  virtual void step() = 0;
  virtual bool idle() = 0;
  virtual void failCreates(const Error& error) = 0;
  virtual void halt(const Error& error) = 0;
  virtual const std::map<std::string, Outcome>& outcomes() = 0;

  // A bucket has nobody to do these for it.

  /// Shows other machines that this process is alive, while it has no work.
  virtual void renewLease() {}
  virtual void dropOldTombstones() {}
};

}  // namespace bivy::cli
