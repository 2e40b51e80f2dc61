#pragma once

// What all AWS kinds share: the session, and how a mark is written as tags.

#include "plugins/aws/read_cache.hpp"

#include <bivy/aws/client.hpp>
#include <bivy/sdk/kind.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace bivy::aws {

using Tags = StringMap;
/// One resource, or with no value all of the provider's.
using UidFilter = std::optional<std::string>;

inline constexpr const char* kUidTag = "bivy.dev/uid";
inline constexpr const char* kProviderTag = "bivy.dev/provider";
inline constexpr const char* kExpiresTag = "bivy.dev/expires";
/// On an object with a mark that was handed out: the region of the resource's anchor.
inline constexpr const char* kRegionTag = "bivy.dev/region";
/// A cluster's name follows this prefix in a tag's key. The tag's value is `owned` or `shared`.
inline constexpr std::string_view kClusterTagPrefix = "kubernetes.io/cluster/";
/// Users put this tag on debris that is to stay. Its value does not matter.
inline constexpr const char* kKeepTag = "bivy.dev/keep";

/// The hints of a `DiscoverRequest`, which explains each.
struct Hints {
  Time since;
  std::optional<std::vector<KnownPart>> journal;
  std::set<std::string> ignore;
};

struct Session {
  Client client;
  /// The marks of any other provider are a stranger's.
  std::string provider;
  /// The listings' notices for the user, which `discover` passes on.
  std::vector<std::string> notices;

  std::shared_ptr<ReadCache> cache = std::make_shared<ReadCache>();
  Hints hints{.since = client.host().now()};
  /// The objects that `scan` has read, and by kind and name those that it may not read.
  std::set<std::string> scanned;
  std::map<std::pair<std::string, NameKind>, std::map<std::string, Error>> unreadable;

  /// The mark among `tags`, if it is this provider's and `uid` lets it through.
  std::optional<Mark> markIn(const Tags& tags, const UidFilter& uid) const;
};

using Kinds = std::vector<std::unique_ptr<sdk::Removable<Session>>>;

template <class... Each>
Kinds makeKinds() {
  Kinds kinds;
  (kinds.push_back(std::make_unique<Each>()), ...);
  return kinds;
}

/// A link between marked parts. It is never listed, so destroying an end must clear it too.
template <class Spec>
class Link : public sdk::Kind<Session, Spec> {
 public:
  Result<std::vector<Found>> list(Session& /*session*/, const UidFilter& /*uid*/) const final {
    return {};
  }

  /// This default is enough for a link that is only ever removed along with its end.
  Result<Removal> destroy(Session& /*session*/, const DestroyRequest& /*request*/) const override {
    return sdk::notFound();
  }

 protected:
  /// Makes a link that is ready once its call is answered.
  static Result<Observation> link(Session& session, const Service& service,
                                  const std::string& action, Params params, std::string id) {
    BIVY_TRY(session.client.query(service, action, std::move(params)));
    return seen(true, std::move(id));
  }

  static Observation seen(bool exists, std::string id) {
    return exists ? Observation{Presence::Ready, std::move(id)} : Observation{Presence::Absent};
  }
};

/// Returns the mark among `tags`, whichever provider's it is.
std::optional<Mark> anyMarkIn(const Tags& tags);

/// Returns the tags of a new object: its mark and `others`. The origin is written only with terms,
/// and takes only the room that is left.
Tags tagsOf(const Mark& mark, Tags others = {});

/// The notice for debris that a listing leaves out because it has `kKeepTag`.
std::string keepNotice(std::string_view kind, std::string_view id);

/// The reply to the destroy of debris that was given `kKeepTag` after it was listed.
Removal keptByTag();

/// `bivy-<short uid>-<part>`.
std::string nameOf(const Mark& mark);

/// Returns true if both marks come from one attempt at one part.
bool sameAttempt(const Mark& left, const Mark& right);

/// The id of the part `key`, which `request` needs.
inline const std::string& idOf(const PartRequest& request, const std::string& key) {
  return request.needs.at(key).id;
}

/// Refers to all objects of these kinds with the same uid, for `Found::before` and `after`.
std::vector<ObjectRef> allOf(std::initializer_list<const char*> kinds);

/// An id of two halves, such as `cluster/group`. The first has no slash in it.
inline std::string joinId(const std::string& first, const std::string& second) {
  return first + '/' + second;
}
std::pair<std::string, std::string> splitId(const std::string& id);

struct ArnParts {
  std::string_view service;
  /// All that follows the account, such as `vpc/vpc-123`.
  std::string_view resource;
};
ArnParts splitArn(std::string_view arn);

/// Turns the reply to a delete that takes effect at once into a `Removal`.
Result<Removal> removalOf(const Result<Xml>& reply);

using Holders = std::vector<ObjectRef>;

/// Adds holders to an `InUse` error. If they cannot be listed, the error stands without them.
Result<Removal> namingHolders(Result<Removal> removal,
                              const std::function<Result<Holders>()>& findHolders);

/// An object that is read by its name, as a request for one part should see it.
Observation judgeByMark(const Session& session, const Tags& tags, const StatusRequest& request,
                        Observation ifOurs);

/// Returns the outcome of a create whose name was taken. `holder` is what now has the name.
Result<Observation> resolveNameClash(Error clash, Result<Observation> holder,
                                     std::string_view advice);

template <class T>
Result<> withoutValue(const Result<T>& result) {
  return result ? Result<>() : Failure(result.error());
}

/// A service's two calls for changing the tags of one object.
struct TagWriter {
  std::function<Result<>(const Tags&)> put;
  std::function<Result<>(const std::vector<std::string>& keys)> remove;
};

/// Lists the names of all EKS clusters in the region, whoever owns them.
Result<std::vector<std::string>> clusterNames(Session& session);

/// Returns the writer for the EKS object with this ARN. It refers to `session`.
TagWriter eksTagWriter(Session& session, const std::string& arn);

/// Rewrites the terms on an object that was just seen with `tags`, if those are our mark.
Result<Retagged> rewriteTerms(const Session& session, const Tags& tags, const RetagRequest& request,
                              const TagWriter& writer);

}  // namespace bivy::aws
