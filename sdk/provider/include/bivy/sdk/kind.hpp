#pragma once

#include <bivy/messages.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy::sdk {

/// The spec of a kind that needs none.
struct NoSpec {};
BOOST_DESCRIBE_STRUCT(NoSpec, (), ())

/// It is gone, and the cloud said so in answer to our delete.
inline Removal removed() { return {.state = Presence::Absent, .acknowledged = true}; }

/// The cloud is removing it.
inline Removal removing(std::string reason = {}) {
  return {.state = Presence::Deleting, .acknowledged = true, .reason = std::move(reason)};
}

/// The cloud does not know it, or the name is a stranger's now.
inline Removal notFound() { return {.state = Presence::Absent}; }

/// A kind of object that can be listed and removed. Debris needs no more; parts derive from `Kind`.
///
/// `Session` is the provider's own type, opened for each call. Methods run on several threads at
/// once, return promptly and never wait for the cloud.
template <class Session>
class Removable {
 public:
  virtual ~Removable() = default;

  virtual KindInfo info() const = 0;

  /// All that belongs to `uid`, or to any uid of this provider. Half a listing is an error.
  virtual Result<std::vector<Found>> list(Session& session,
                                          const std::optional<std::string>& uid) const = 0;

  virtual Result<Removal> destroy(Session& session, const DestroyRequest& request) const = 0;

  /// Needed if `info().retaggable`.
  virtual Result<Retagged> retag(Session& /*session*/, const RetagRequest& request) const {
    return refuse(ErrorClass::Fatal, "the mark of a {} cannot be rewritten", request.kind);
  }

  virtual Result<Observation> decodeAndCreate(Session& /*session*/,
                                              const CreateRequest& request) const {
    return refuse(ErrorClass::Fatal, "a {} cannot be a planned part", request.kind);
  }

  virtual Result<Observation> decodeAndObserve(Session& /*session*/,
                                               const StatusRequest& request) const {
    return refuse(ErrorClass::Fatal, "a {} cannot be a planned part", request.kind);
  }
};

/// A kind of part. `Spec` is a struct that Boost.Describe knows.
template <class Session, class Spec = NoSpec>
class Kind : public Removable<Session> {
 public:
  virtual Result<Observation> create(Session& session, const Spec& spec,
                                     const CreateRequest& request) const = 0;

  virtual Result<Observation> status(Session& session, const Spec& spec,
                                     const StatusRequest& request) const = 0;

 private:
  Result<Observation> decodeAndCreate(Session& session, const CreateRequest& request) const final {
    return create(session, BIVY_TRY(fromJson<Spec>(request.spec)), request);
  }

  Result<Observation> decodeAndObserve(Session& session, const StatusRequest& request) const final {
    return status(session, BIVY_TRY(fromJson<Spec>(request.spec)), request);
  }
};

/// A typed spec as `PlannedPart::spec`, or typed outputs as `Observation::outputs`.
template <class T>
JsonObject toObject(const T& value) {
  return toJson(value).as_object();
}

}  // namespace bivy::sdk
