#pragma once

// How a service's kind is described, so that one class can list and remove them all.

#include "plugins/aws/marked/marked.hpp"
#include "plugins/aws/marked/services/denials.hpp"
#include "plugins/aws/marked/services/services.hpp"

namespace bivy::aws::services {

/// What one read shows of an object.
struct Object {
  std::string id;
  /// Absent if the read leaves them out.
  std::optional<Tags> tags;
  /// A time at which it existed: its creation, or else its last change.
  std::optional<Time> created;
  /// The ARN, where `id` is not that. A listing that leaves out tags must give one of the two.
  std::string arn;
  bool deleting = false;
  /// The command that turns off its deletion protection, if it has that.
  std::string unprotect;
};

using Objects = std::vector<Object>;
/// No value: AWS does not have the object, or only remembers it.
using MaybeObject = std::optional<Object>;

/// One kind. Its functions pass on AWS's "not found" as an error.
struct Row {
  const char* kind;
  /// May leave out objects that cannot be marked for `uid`.
  Result<Objects> (*list)(Session& session, const UidFilter& uid);
  /// Needed unless `describe` and `list` both give the tags.
  Result<Tags> (*tags)(Session& session, const std::string& id) = nullptr;
  /// Reads what `tags` does not say. A listing calls it only for marked objects, and prefers
  /// its tags and date.
  Result<MaybeObject> (*describe)(Session& session, const std::string& id) = nullptr;
  /// One step towards the absence of an object that has just shown the mark of `request.uid`.
  Result<Removal> (*remove)(Session& session, const DestroyRequest& request);
  /// The kinds that it may use, and so is removed before.
  std::vector<const char*> before;
  /// The kinds of other folders that may use it.
  std::vector<const char*> after;
  Duration typicalTime{};
  /// It is deleted by a name that the user chose.
  bool userNamed = true;
  marked::Reach reach = marked::Reach::Regional;
  /// The wait between two calls of `tags`, where AWS allows the account only a few each second.
  Duration interval{};
};

Result<std::vector<Found>> listMarked(Session& session, const Row& row, const UidFilter& uid);
Result<Removal> destroyMarked(Session& session, const Row& row, const DestroyRequest& request);
/// Reads one object with its tags.
Result<MaybeObject> readObject(Session& session, const Row& row, const std::string& id);

/// The kind of a row. `Base` is `sdk::Kind` for one that can also be planned.
template <class Base = sdk::Removable<Session>>
class RowKind : public Base {
 public:
  explicit RowKind(Row row) : row_(std::move(row)) {}

  KindInfo info() const override { return {.name = row_.kind, .typicalTime = row_.typicalTime}; }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const override {
    return listMarked(session, row_, uid);
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    return destroyMarked(session, row_, request);
  }

 private:
  Row row_;
};

Kinds kindsOf(std::vector<Row> rows);

// Each file's kinds, and the rows that `tagsOfNamed` reads.
Kinds storeKinds();
Kinds messagingKinds();
Kinds dataKinds();
Kinds databaseKinds();
Kinds computeKinds();
Kinds zoneKinds();
Kinds stackKinds();
Row bucketRow();
Row queueRow();
Row topicRow();
Row ruleRow();
Row parameterRow();
Row logGroupRow();
Row ecsClusterRow();

/// What follows the last `separator`, or all of `text` if it has none.
std::string lastPart(std::string_view text, char separator);

// These read a member of a reply, and give an empty value if it is missing or of another type.
const Json& memberOf(const Json& object, std::string_view name);
std::string textOf(const Json& object, std::string_view name);
bool isTrue(const Json& object, std::string_view name);
const JsonArray& itemsOf(const Json& object, std::string_view name);
/// Reads seconds since 1970, or RFC 3339.
std::optional<Time> timeOf(const Json& object, std::string_view name);

/// Reads a map of tags, or a list of them in any of the services' spellings.
Tags tagsIn(const Json& tags);
Tags tagsIn(const Xml& list);

/// Calls `action`, and reads the tags in the reply's `member`.
Result<Tags> jsonTags(Session& session, const Service& service, const std::string& action,
                      const JsonObject& body, std::string_view member);

/// Gives the objects of a listing that has nothing but their ids.
Result<Objects> objectsOf(Result<JsonArray> ids);

template <class T>
Result<Removal> removedBy(const Result<T>& reply) {
  if (!reply) return Failure(reply.error());
  return sdk::removed();
}

template <class T>
Result<Removal> startedBy(const Result<T>& reply) {
  if (!reply) return Failure(reply.error());
  return sdk::removing();
}

/// The reply of a destroy that has removed some contents, and must be called again.
Removal emptying(std::string_view contents);

/// Ends the attempts to remove an object, and says what the user can do.
Failure stopWithAdvice(std::string_view problem, std::string_view advice);

/// Fails if something inside an object of ours has the keep tag, or another resource's mark.
Result<> requireRemovable(const DestroyRequest& container, const ObjectRef& content,
                          const Tags& tags);

/// Bounds the calls with which one destroy empties an object, as a mutating request is sent only
/// while its intent is fresh.
class TimeSlice {
 public:
  explicit TimeSlice(Session& session) : host_(session.client.host()), end_(host_.now() + 5s) {}

  bool isOver() const { return host_.cancelled() || host_.now() >= end_; }

 private:
  Host& host_;
  Time end_;
};

}  // namespace bivy::aws::services
