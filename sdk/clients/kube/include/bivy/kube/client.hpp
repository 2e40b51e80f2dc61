#pragma once

#include <bivy/kube/cluster.hpp>
#include <bivy/kube/object.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace bivy::kube {

// An error's code is the reason in the API server's Status. Callers act on these.

/// The API server itself says that a named object (for a create, the namespace) does not exist.
inline constexpr const char* kNotFound = "NotFound";
/// Any other 404: the kind is not served, or something else answered. It proves no absence.
/// Of class `Transient`.
inline constexpr const char* kNotServed = "NotServed";
/// Of class `Conflict`.
inline constexpr const char* kAlreadyExists = "AlreadyExists";
/// Of class `Transient`: a `resourceVersion` or `uid` is stale, so read again. For an apply it is
/// of class `Conflict`: another manager owns a field.
inline constexpr const char* kConflict = "Conflict";
/// A list or watch is too old to go on.
inline constexpr const char* kExpired = "Expired";
/// Nothing can be made in a namespace that is being deleted.
inline constexpr const char* kNamespaceTerminating = "NamespaceTerminating";

/// Which objects of a kind.
struct Query {
  /// Empty: all of them.
  std::string namespace_;
  /// Selectors, such as `app=x,!tier` and `metadata.name=x`.
  std::string labels;
  std::string fields;
  /// The server leaves out all but `metadata`.
  bool metadataOnly = false;
};

enum class Propagation { Background, Foreground, Orphan };
BOOST_DESCRIBE_ENUM(Propagation, Background, Foreground, Orphan)

struct Deletion {
  /// Preconditions, where not empty.
  std::string uid;
  std::string resourceVersion;
  Propagation propagation = Propagation::Background;
  std::optional<int> gracePeriodSeconds;
};

/// What a write goes to.
enum class Section { Main, Status };

enum class Change { Added, Modified, Deleted };

/// One request, for what the other methods do not cover.
struct Call {
  std::string method = "GET";
  /// With its query, and escaped.
  std::string path;
  /// Null for none.
  Json body;
  std::string contentType = "application/json";
  /// Its name in logs and errors, such as `create Job default/x`.
  std::string action;
  std::string accept = "application/json";
};

/// Ends the path of a call that is admitted but changes nothing, and so counts as a read.
inline constexpr const char* kDryRun = "?dryRun=All";

/// Of the collection, if `key` has no name.
std::string pathOf(const Type& type, const Key& key);

/// Calls one API server. It is cheap to make, and safe on any thread that its host is safe on.
///
/// A read is briefly retried. A write is sent once, and again only after a 401 with a renewed
/// credential. Writes return the object as it was stored.
class Client {
 public:
  /// `manager` is the name under which the server records our fields.
  Client(Host& host, Cluster cluster, std::string manager = "bivy")
      : host_(host), cluster_(std::move(cluster)), manager_(std::move(manager)) {}

  Host& host() const { return host_; }
  const Cluster& cluster() const { return cluster_; }

  Result<Json> send(const Call& call) const;

  /// No value if the API server shows that it does not serve the kind.
  Result<std::optional<Type>> discover(const std::string& apiVersion,
                                       const std::string& kind) const;

  /// No value for `kNotFound` alone.
  Result<std::optional<Json>> find(const Type& type, const Key& key) const;
  /// All pages of one snapshot, or an error.
  Result<std::vector<Json>> list(const Type& type, const Query& query = {}) const;
  /// The same, holding one page at a time. Returns the snapshot's `resourceVersion`.
  Result<std::string> forEach(const Type& type, const Query& query,
                              const std::function<void(Json)>& visit) const;
  /// Hands on the changes after `version`, and moves that on with each of them and each bookmark.
  /// Returns when the server ends the watch, after about `duration`, or the host is cancelled.
  Result<> watch(const Type& type, const Query& query, std::string& version, Duration duration,
                 const std::function<void(Change, Json)>& visit) const;

  // These three take the key from the object's metadata, and fill in `apiVersion` and `kind`.
  Result<Json> create(const Type& type, Json object) const;
  /// Fails with `kConflict` unless the object's `resourceVersion` is the stored one.
  Result<Json> update(const Type& type, Json object, Section section = Section::Main) const;
  /// Server-side apply. With `force` it takes fields over from other managers.
  Result<Json> apply(const Type& type, Json object, bool force = false,
                     Section section = Section::Main) const;

  /// A JSON patch if `changes` is an array, and else a merge patch, in which a
  /// `metadata.resourceVersion` is a precondition.
  Result<Json> patch(const Type& type, const Key& key, Json changes,
                     Section section = Section::Main) const;

  /// False if it did not exist. True does not mean gone: finalizers may hold it.
  Result<bool> remove(const Type& type, const Key& key, const Deletion& deletion = {}) const;

 private:
  Result<HttpResponse> exchange(HttpRequest& request) const;
  HttpRequest requestFor(const Call& call) const;
  Result<Json> write(std::string_view verb, const Type& type, const Key& key, Section section,
                     Call call) const;

  Host& host_;
  Cluster cluster_;
  std::string manager_;
};

}  // namespace bivy::kube
