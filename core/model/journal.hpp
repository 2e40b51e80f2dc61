#pragma once

#include "core/model/clock.hpp"

#include <bivy/messages.hpp>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace bivy {

enum class PartState {
  Planned,  ///< No create that could have taken effect was sent, so it cannot exist.
  Sent,     ///< A create has no answer.
  Pending,
  Ready,
  Failed,
  Gone,
};
BOOST_DESCRIBE_ENUM(PartState, Planned, Sent, Pending, Ready, Failed, Gone)

/// The mutating calls of one verb on one part.
struct Calls {
  /// An intent is committed, and its call has not returned.
  bool inFlight = false;
  /// The latest unanswered call cannot be sent after this. Its window closes a settle later.
  std::optional<Instant> lostAt;
  /// A call was left by a sender that was only fenced, so `lostAt` may still lie ahead.
  bool senderFenced = false;
};
BOOST_DESCRIBE_STRUCT(Calls, (), (inFlight, lostAt, senderFenced))

/// A change of a ready part in place, until it has finished.
struct Update {
  JsonObject spec;
  /// The specs of earlier updates that never finished, of which any share may have been applied.
  std::vector<JsonObject> abandoned;
  /// The calls of earlier updates, which could still undo this one or hide that it is needed.
  Calls earlier;
  /// These two are empty before the first call, and again once the update has failed.
  std::string token;
  std::string operation;
};
BOOST_DESCRIBE_STRUCT(Update, (), (spec, abandoned, earlier, token, operation))

/// What is known of one planned part, or of something that a teardown found.
struct Part {
  PlannedPart plan;
  /// The first create fixes these three, since a repeat with its token must be the same request.
  Mark mark;
  std::string token;
  std::string seed;

  PartState state = PartState::Planned;
  std::string id;
  JsonObject outputs;
  std::optional<std::vector<std::string>> secretOutputs;
  /// What the part's programs have saved, such as Terraform's state. It is secret.
  std::optional<JsonObject> saved;

  Calls creates;
  /// When the id came. It is cleared once the cloud acknowledges a removal that covers the part.
  std::optional<Instant> answeredAt;
  /// A create was sent after an unanswered one, so it may have a twin.
  bool repeated = false;

  Calls retags;
  /// The terms on the part's mark, unless a rewrite to `unconfirmedTerms` has landed.
  Terms terms;
  std::optional<Terms> unconfirmedTerms;
  /// Another store wrote `terms`, and this one has only read them.
  bool termsAdopted = false;

  /// While this is set, `plan` keeps the spec that the part had before.
  std::optional<Update> update;
  /// Reads lag behind an answered update too, so each of these calls opens a window.
  std::optional<Calls> updates;

  Calls removals;
  /// The part is to be removed, whatever a later config says.
  bool doomed = false;
  bool removalAcknowledged = false;
  /// The part vanished from the cloud, and is made again without replacing the parts above it.
  bool missing = false;
  /// The part came from a listing, not from a plan.
  bool discovered = false;
  /// Why the provider kept the object instead of removing it, if it did.
  std::optional<Kept> kept;

  bool mayExist() const { return state != PartState::Planned && state != PartState::Gone; }
  bool ready() const { return state == PartState::Ready && !doomed; }
  const JsonObject& wantedSpec() const { return update ? update->spec : plan.spec; }
};
BOOST_DESCRIBE_STRUCT(Part, (),
                      (plan, mark, token, seed, state, id, outputs, creates, answeredAt, repeated,
                       retags, terms, unconfirmedTerms, termsAdopted, removals, doomed,
                       removalAcknowledged, missing, discovered, kept, secretOutputs, saved, update,
                       updates))

/// A resource's parts by key. It tracks what was edited, so that a commit writes only that.
class Journal {
 public:
  Journal() = default;
  explicit Journal(std::map<std::string, Part> parts) : parts_(std::move(parts)) {}

  const std::map<std::string, Part>& parts() const { return parts_; }
  const Part& at(const std::string& key) const { return parts_.at(key); }

  const Part* find(const std::string& key) const {
    const auto entry = parts_.find(key);
    return entry == parts_.end() ? nullptr : &entry->second;
  }

  std::map<std::string, JsonObject> specs() const {
    std::map<std::string, JsonObject> specs;
    for (const auto& [key, part] : parts_) specs.emplace(key, part.plan.spec);
    return specs;
  }

  /// Adds the part if it is new.
  Part& edit(const std::string& key) {
    edited_.insert(key);
    return parts_[key];
  }

  template <class Predicate>
  void eraseIf(Predicate predicate) {
    std::erase_if(parts_, [&](const auto& entry) {
      if (!predicate(entry.second)) return false;
      edited_.insert(entry.first);
      return true;
    });
  }

  /// Returns the keys that were added, changed or erased since `markSaved`.
  const std::set<std::string>& edited() const { return edited_; }
  void markSaved() { edited_.clear(); }

 private:
  std::map<std::string, Part> parts_;
  std::set<std::string> edited_;
};

}  // namespace bivy
