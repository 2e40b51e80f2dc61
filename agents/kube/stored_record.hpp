#pragma once

// A record is one Secret in the controller's namespace, so it outlives its Resource's namespace.
// Epoch, requests and journal share that Secret, so one conditional write is a transaction.
//
// An agent can write anything into its record. So only the Secret's name identifies a record, and
// nothing in it may choose a namespace, an image or a credential.

#include "agents/kube/api.hpp"
#include "core/model/event.hpp"
#include "core/model/journal.hpp"
#include "core/model/record.hpp"
#include "core/store/lease_state.hpp"

#include <optional>
#include <string>
#include <vector>

namespace bivy::pods {

inline constexpr std::string_view kRecordPrefix = "bivy-record-";
/// A tombstone has this label, with the time of its end in seconds since 1970.
inline constexpr const char* kEndedLabel = "bivy.dev/ended";
/// The error code for a record that is damaged, or from a newer bivy.
inline constexpr const char* kUnreadable = "Unreadable";

/// The fields of a document that change only once a provider has checked them.
struct CheckedFields {
  StringMap labels;
  std::vector<std::string> dependsOn;
  std::vector<std::string> conflictsWith;
  JsonObject vars;
  JsonObject config;

  bool operator==(const CheckedFields&) const = default;

  static CheckedFields of(const Resource& document);
  void applyTo(Resource& document) const;
};
BOOST_DESCRIBE_STRUCT(CheckedFields, (), (labels, dependsOn, conflictsWith, vars, config))

/// The tasks are ordered by precedence: a later task replaces an earlier one.
enum class Task { Check, Mark, Create, Destroy };
BOOST_DESCRIBE_ENUM(Task, Check, Mark, Create, Destroy)

/// What one Job is to do. The three digests tell whether that is still what is wanted.
struct JobSpec {
  Task task = Task::Create;
  std::string revision;
  std::string agent;
  std::string credentials;
  /// The Job runs in the controller's namespace.
  bool confined = false;

  bool operator==(const JobSpec&) const = default;
};
BOOST_DESCRIBE_STRUCT(JobSpec, (), (task, revision, agent, credentials, confined))

/// The latest Job. Only an agent that was given this number may write, and only while it is open.
struct Assignment {
  int number = 0;
  bool open = false;
  JobSpec order;
  std::optional<CheckedFields> proposal;
  /// When the first Job with this `JobSpec` was assigned, and how many have failed since.
  Time since;
  int failures = 0;
  Time retryAt;
  /// Once this is set, the agent is to wait for its calls in flight and exit.
  std::optional<Time> recalledAt;

  // The agent writes these members.
  bool started = false;
  bool finished = false;
  /// Why the latest Job to end left work undone.
  std::string trouble;
};
BOOST_DESCRIBE_STRUCT(Assignment, (),
                      (number, open, order, proposal, since, failures, retryAt, recalledAt, started,
                       finished, trouble))

struct StoredRecord : Record {
  std::map<std::string, Group> groups;
  LeaseState holding;
  Assignment assignment;
  /// The `JobSpec::revision` of the latest create that has ended, in success or failure.
  std::string applied;
  /// Why that revision was refused, if it was.
  std::optional<Error> refusal;
  /// The record replaces one that was lost, so it has no journal to resume from.
  bool rebuilt = false;
  /// The Resource was removed without a destroy, so its cloud parts are garbage.
  bool orphaned = false;
  /// For an unclaimed member of a pool: when its latest Job ended, and what a check found wrong.
  std::optional<Time> checkedAt;
  std::optional<std::string> drift;
  /// The latest events, and how many there have been.
  std::vector<Event> events;
  std::int64_t eventCount = 0;
  /// A token that differs for each write. It tells a writer whether a lost reply was a success.
  std::string commit;

  /// The journal is compressed, since a Secret holds only 1 MiB.
  std::string packedJournal;
  /// The version is empty until the record is stored.
  std::string resourceVersion;

  void note(Event event);
  Result<Journal> journal() const;
  void setJournal(const Journal& journal);
};
BOOST_DESCRIBE_STRUCT(StoredRecord, (),
                      (requests, status, groups, holding, assignment, applied, refusal, rebuilt,
                       orphaned, checkedAt, drift, events, eventCount, commit))

/// The records in one namespace. Every read goes to the API server.
class RecordSecrets {
 public:
  RecordSecrets(const kube::Client& client, std::string namespaceName)
      : client_(client), namespace_(std::move(namespaceName)) {}

  kube::Key keyOf(const std::string& uid) const {
    return {namespace_, std::string(kRecordPrefix) + uid};
  }
  Host& host() const { return client_.host(); }

  Result<std::optional<StoredRecord>> find(const std::string& uid) const;
  /// Fails if the record has changed since it was read. On success `stored` gets its new version.
  Result<> write(StoredRecord& stored) const;
  Result<> remove(const StoredRecord& stored) const;
  /// Skips the tombstones that cannot be read.
  Result<std::vector<StoredRecord>> tombstones() const;

 private:
  const kube::Client& client_;
  std::string namespace_;
};

/// Returns whether a write failed because another writer came first.
inline bool lostRace(const Error& error) {
  return error.code == kube::kConflict || error.code == kube::kAlreadyExists;
}

/// Returns a short digest that is stable between versions. It is no defence against forgery.
std::string digestOf(const Json& value);

}  // namespace bivy::pods
