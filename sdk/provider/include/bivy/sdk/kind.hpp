#pragma once

#include <bivy/messages.hpp>

#include <functional>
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

/// The part is as its spec says.
inline UpdateStep updated(JsonObject outputs = {}) {
  return {{.state = Presence::Ready, .outputs = std::move(outputs)}};
}

/// The update goes on. `operation` is the cloud's id of the change that is under way, if it has
/// one.
inline UpdateStep updating(std::string reason = {}, std::string operation = {}) {
  return {{.state = Presence::Pending, .reason = std::move(reason)}, std::move(operation)};
}

/// What an update changes: `UpdateRequest::spec` and `previous`, decoded.
template <class Spec>
struct SpecChange {
  Spec to;
  std::vector<Spec> from;

  /// Whether the update changes `field`, which is a member of `Spec` or a function of it.
  template <class Field>
  bool touches(const Field& field) const {
    const auto wanted = toJson(std::invoke(field, to));
    return std::ranges::any_of(
        from, [&](const Spec& earlier) { return toJson(std::invoke(field, earlier)) != wanted; });
  }
};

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

  virtual bool decodeAndCompare(const JsonObject& /*from*/, const JsonObject& /*to*/) const {
    return false;
  }

  virtual Result<UpdateStep> decodeAndUpdate(Session& /*session*/,
                                             const UpdateRequest& request) const {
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

  /// Whether `update` can make that change to a ready part. Any other change replaces the part.
  virtual bool canUpdate(const Spec& /*from*/, const Spec& /*to*/) const { return false; }

  /// Needed if `canUpdate` ever returns true. Read the object, check its mark, and send what is
  /// still missing. Any call may be repeated.
  virtual Result<UpdateStep> update(Session& /*session*/, const SpecChange<Spec>& /*change*/,
                                    const UpdateRequest& request) const {
    return refuse(ErrorClass::Fatal, "a {} cannot be updated", request.kind);
  }

 private:
  bool decodeAndCompare(const JsonObject& from, const JsonObject& to) const final {
    const auto known = fromJson<Spec>(from);
    const auto planned = fromJson<Spec>(to);
    return known && planned && canUpdate(*known, *planned);
  }

  Result<UpdateStep> decodeAndUpdate(Session& session, const UpdateRequest& request) const final {
    SpecChange<Spec> change{BIVY_TRY(fromJson<Spec>(request.spec)), {}};
    for (const auto& spec : request.previous) change.from.push_back(BIVY_TRY(fromJson<Spec>(spec)));
    return update(session, change, request);
  }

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
