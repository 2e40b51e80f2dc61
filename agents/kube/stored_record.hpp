#pragma once

// All that is stored of one life of a resource: one Secret in the controller's namespace. Epoch,
// requests and journal share it, so one conditional write is a transaction; and it outlives the
// namespace of its Resource.
//
// Its agent can write anything into it. So it is known by its name alone, and nothing in it may
// choose a namespace, an image or a credential.

#include "core/model/event.hpp"
#include "core/model/journal.hpp"
#include "core/model/record.hpp"

#include <bivy/kube/client.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy::pods {

inline constexpr std::string_view kRecordPrefix = "bivy-record-";
/// On a tombstone: when it ended, in seconds since 1970.
inline constexpr const char* kEndedLabel = "bivy.dev/ended";
/// The error code for a record that is damaged, or from a newer bivy.
inline constexpr const char* kUnreadable = "Unreadable";

/// Who may write the status and the journal.
struct LeaseState {
  std::int64_t epoch = 0;
  /// 0 for nobody.
  WorkerId holder = 0;
  /// An earlier holder never let go, and nobody has yet taken over the calls that it may have out.
  bool fenced = false;

  /// From here on, the writes of whoever held it are refused.
  void fence() { *this = {epoch + 1, 0, fenced || holder != 0}; }
};
BOOST_DESCRIBE_STRUCT(LeaseState, (), (epoch, holder, fenced))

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

/// Each one does all that those before it do, or makes that needless.
enum class Task { Mark, Create, Destroy };
BOOST_DESCRIBE_ENUM(Task, Mark, Create, Destroy)

/// What one Job is to do. The three digests tell whether that is still what is wanted.
struct JobSpec {
  Task task = Task::Create;
  std::string revision;
  std::string agent;
  std::string credentials;
  /// It runs in the controller's namespace.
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
  /// When the first of the Jobs with this order was assigned, and how many have failed since.
  Time since;
  int failures = 0;
  Time retryAt;
  /// The agent is to let its calls return, and go.
  std::optional<Time> recalledAt;

  // These are the agent's.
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
  /// The digest of the latest revision that a create has gone through with, well or badly.
  std::string applied;
  /// Why that revision was refused, if it was.
  std::optional<Error> refusal;
  /// It stands in for one that was lost, so it has no journal to resume from.
  bool rebuilt = false;
  /// Its Resource went without a destroy. What it made is garbage.
  bool orphaned = false;
  /// The latest events, and how many there have been.
  std::vector<Event> events;
  std::int64_t eventCount = 0;
  /// Differs for each write of a store. It tells a writer whether a lost reply was a success.
  std::string commit;

  /// Compressed, since a Secret holds 1 MiB.
  std::string packedJournal;
  /// Empty if it is not stored yet.
  std::string resourceVersion;

  void note(Event event);
  Result<Journal> journal() const;
  void setJournal(const Journal& journal);
};
BOOST_DESCRIBE_STRUCT(StoredRecord, (),
                      (requests, status, groups, holding, assignment, applied, refusal, rebuilt,
                       orphaned, events, eventCount, commit))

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
  /// Fails if anyone has written since it was read. Otherwise it gets its new version.
  Result<> write(StoredRecord& stored) const;
  Result<> remove(const StoredRecord& stored) const;
  /// Passes over those that cannot be read.
  Result<std::vector<StoredRecord>> tombstones() const;

 private:
  const kube::Client& client_;
  std::string namespace_;
};

/// Another writer was quicker.
inline bool lostRace(const Error& error) {
  return error.code == kube::kConflict || error.code == kube::kAlreadyExists;
}

/// Short, stable between versions, and no defence against forgery.
std::string digestOf(const Json& value);

}  // namespace bivy::pods
