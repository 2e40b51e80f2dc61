#pragma once

// Objects that one resource makes and others come to use, such as the access entry of a role.
//
// Users are read from the cloud, since they may be in other stores. Two rules close the races:
//
// - A new user makes itself visible, and then reads the object. The owner announces the removal on
//   the object, and then looks for users. So at least one of the two sees the other.
// - An owner that hands its mark to a user then looks for that user again. If the user is still
//   there, the last listing of its destroy is yet to come, and will show the object.

#include "plugins/aws/session.hpp"

namespace bivy::aws {

/// One read of a shared object.
struct SharedObject {
  std::string id;
  Tags tags;
  TagWriter writer;
};

/// The marks that the other users would put on the object, in order of preference.
using FindHeirs = std::function<Result<std::vector<Mark>>()>;

/// Whether `uid` was the last to hand the object to another resource.
bool wasHandedOverBy(const Tags& tags, const std::string& uid);

/// Whether `uid` owns the object, or was the last to hand it over.
bool answersFor(const Session& session, const Tags& tags, const std::string& uid);

/// Leaves the object to another user. Returns no value if there is none.
Result<std::optional<Removal>> handOver(Session& session, const SharedObject& object,
                                        const std::string& uid, const FindHeirs& findHeirs);

/// Whether a delete of the object may be on its way, so that a new user has to wait.
bool isLeaving(const Session& session, const Tags& tags);

/// Returns true if `object` was read with an announcement that outlasts a delete sent now.
/// Otherwise it writes one, and the caller must start again, with a new look for users.
Result<bool> announceRemoval(const Session& session, const SharedObject& object);

/// Takes the announcement back, if there is one.
Result<> cancelRemoval(const Session& session, const SharedObject& object);

}  // namespace bivy::aws
