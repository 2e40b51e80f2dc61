#pragma once

// What helm records of a release. It writes the record, with our mark, before it makes any object,
// and bivy deletes it last. So the record proves whose the objects are, which carry no mark.

#include "plugins/kubernetes/connection.hpp"

namespace bivy::kubernetes {

/// The label of a release's object that stayed, which a later install by that uid may take over.
inline constexpr const char* kKeptByKey = "bivy.dev/kept-by";

struct Hook {
  ObjectId id;
  StringMap labels;
  bool onDelete = false;
  /// Helm records a hook's phase before it makes the object. It is empty until then.
  std::string phase;
};

/// What one revision of a release consists of.
struct Rendering {
  std::vector<ObjectId> objects;
  std::vector<Hook> hooks;

  /// Reads a release as helm stores or prints it.
  static Result<Rendering> of(const Json& release);
  std::vector<ObjectId> ids() const;
};

struct Revision {
  /// Of its Secret.
  kube::Metadata metadata;
  int number = 0;
  /// When helm last wrote it, by the cluster's clock.
  Time written;
  Rendering rendering;
};

/// The objects that a release names, and that exist.
struct Members {
  Objects ours;
  Objects strangers;
};

struct History {
  std::string clusterId;
  kube::Key release;
  /// The oldest is first. It is empty if there is no such release.
  std::vector<Revision> revisions;
  /// Absent for a stranger's release.
  std::optional<Mark> mark;

  /// Only a release of `uid` gets its renderings.
  static Result<History> read(const Connection& connection, const kube::Key& release,
                              const std::string& uid);

  bool belongsTo(const std::string& uid) const { return mark && mark->uid == uid; }
  /// Returns helm's word for the newest revision, such as `deployed`.
  std::string status() const { return revisions.back().metadata.label("status"); }

  Result<Members> members(Connection& connection) const;
};

}  // namespace bivy::kubernetes
