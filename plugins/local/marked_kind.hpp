#pragma once

#include "plugins/local/root.hpp"

#include <bivy/sdk/kind.hpp>

namespace bivy::local {

/// The lifecycle that all local parts share: marked first, then made; removed first, then unmarked.
/// A mark whose part was never made is `Absent` to `status`, yet listed, so that it is removed too.
template <class Spec>
class MarkedKind : public sdk::Kind<Session, Spec> {
 public:
  Result<Observation> create(Session& session, const Spec& spec,
                             const CreateRequest& request) const final {
    BIVY_TRY(session.root.make());
    return observe(session, spec, BIVY_TRY(ensureMade(session, spec, request.mark)));
  }

  Result<Observation> status(Session& session, const Spec& spec,
                             const StatusRequest& request) const final {
    const auto slot = BIVY_TRY(inspect(session.root, request.mark));
    if (slot.foreign) {
      return Observation{.state = Presence::Foreign,
                         .id = idOf(session.root, request.mark),
                         .reason = "it does not carry our mark"};
    }
    if (!slot.made || (request.id.empty() && slot.record->mark.attempt != request.mark.attempt)) {
      return Observation{.state = Presence::Absent};
    }
    return observe(session, spec, *slot.record);
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const final {
    BIVY_TRY(shrink(session.root, request));
    const auto lock = BIVY_TRY(session.root.lock());
    const auto record = BIVY_TRY(find(session.root, request.uid, request.id));
    if (!record) return sdk::notFound();
    auto removal = BIVY_TRY(remove(session, lock, *record, request));
    if (removal.state == Presence::Absent) BIVY_TRY(session.root.erase(lock, record->mark));
    return removal;
  }

  Result<std::vector<Found>> list(Session& session,
                                  const std::optional<std::string>& uid) const final {
    const auto& survey = session.survey(uid);
    if (!survey) return Failure(survey.error());
    const auto kind = this->info().name;
    std::vector<Found> found;
    for (const auto& record : survey->records) {
      if (PartKey::parse(record.mark.part).kind != kind) continue;
      found.push_back({.kind = kind,
                       .id = idOf(session.root, record.mark),
                       .mark = record.mark,
                       .after = removedAfter()});
    }
    return found;
  }

 protected:
  /// An id is this, followed by the subject of the part's key.
  virtual std::string idPrefix(const Root& root, const std::string& uid) const = 0;
  virtual std::vector<ObjectRef> removedAfter() const = 0;

  /// Whether the part itself is there, marked or not.
  virtual Result<bool> exists(const Root& root, const Mark& mark) const = 0;
  /// Writes the mark and then makes the part, over whatever an interrupted call left.
  virtual Result<Record> make(Session& session, const Root::Lock& lock, const Spec& spec,
                              const Mark& mark) const = 0;
  virtual Result<Observation> observe(Session& session, const Spec& spec,
                                      const Record& record) const = 0;
  /// The share of a removal that takes too long to do under the lock.
  virtual Result<> shrink(const Root& /*root*/, const DestroyRequest& /*request*/) const {
    return {};
  }
  /// One step towards the absence of the part itself.
  virtual Result<Removal> remove(Session& session, const Root::Lock& lock, const Record& record,
                                 const DestroyRequest& request) const = 0;

  std::string idOf(const Root& root, const Mark& mark) const {
    return idPrefix(root, mark.uid) + PartKey::parse(mark.part).subject;
  }

  Result<std::optional<Record>> find(const Root& root, const std::string& uid,
                                     const std::string& id) const {
    const auto prefix = idPrefix(root, uid);
    if (!id.starts_with(prefix)) return std::nullopt;
    return root.read(uid, {this->info().name, id.substr(prefix.size())});
  }

 private:
  /// What is in a part's place.
  struct Slot {
    std::optional<Record> record;
    bool made = false;
    bool foreign = false;
  };

  Result<Slot> inspect(const Root& root, const Mark& mark) const {
    if (!root.fd()) return Slot{};
    return inspect(root, BIVY_TRY(root.lock()), mark);
  }

  Result<Slot> inspect(const Root& root, const Root::Lock& /*lock*/, const Mark& mark) const {
    auto record = BIVY_TRY(root.read(mark.uid, PartKey::parse(mark.part)));
    const bool there = BIVY_TRY(exists(root, mark));
    if (record) return Slot{.record = std::move(record), .made = there};
    const bool foreign = there || BIVY_TRY(root.occupied(stemOf(mark)));
    return Slot{.foreign = foreign};
  }

  Result<Record> ensureMade(Session& session, const Spec& spec, Mark mark) const {
    const auto lock = BIVY_TRY(session.root.lock());
    const auto slot = BIVY_TRY(inspect(session.root, lock, mark));
    if (slot.made && slot.record->mark.attempt == mark.attempt) return *slot.record;
    if (slot.made || slot.foreign) {
      return refuse(ErrorClass::Conflict, "{} already exists, and {}", idOf(session.root, mark),
                    slot.made ? "belongs to another attempt" : "does not carry our mark");
    }
    if (session.host.cancelled()) return refuse(ErrorClass::Transient, "the call was cancelled");
    if (!this->info().retaggable) {
      mark.terms.reset();
      mark.origin.reset();
    }
    return make(session, lock, spec, mark);
  }
};

}  // namespace bivy::local
