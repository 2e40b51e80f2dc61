#pragma once

// When a create may start, and which edits of its document a live resource takes.

#include "core/policy/neighbours.hpp"

namespace bivy::policy {

/// Lists what keeps the create of `record` from starting now. An objection whose reason is
/// `WaitingForDependency` passes by itself.
std::vector<Objection> checkStart(const Record& record, const Neighbours& neighbours);

/// A resource keeps its provider for life.
Verdict checkProvider(const Record& record, const std::string& provider);

/// A resource cannot move: `access`, from its edited config, must agree with its scope.
Verdict checkPlace(const Record& record, const StringMap& access);

/// Takes `protected` and `destructionPolicy` from `spec`. Protection that came from a command or
/// from the marks stays, unless `protected` itself has changed. Follow it with `checkHold`.
void editProtection(Record& record, const Spec& spec);

/// Takes the ttl from `spec`, counted from the resource's start. With none there, it keeps the one
/// that it has. A ttl that is over by `now` is refused, and changes nothing.
Verdict editTtl(Record& record, const Spec& spec, Time now);

/// Sets the marker at `now`, which starts the ttl.
void start(Record& record, const Neighbours& neighbours, Time now);

/// Sets what a failure in its batch does to `record`, as a command begins. `keepAll` overrides the
/// document's `onFailure`.
void setOnFailure(Record& record, bool keepAll);

/// Returns the origin of a new resource. A pool owns its members, whoever fills it.
std::optional<Origin> firstOrigin(const Resource& document, std::optional<Origin> caller);

}  // namespace bivy::policy
