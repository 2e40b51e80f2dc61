#pragma once

// Changes that a user may ask for while a resource is alive.

#include "core/policy/neighbours.hpp"

#include <variant>

namespace bivy::policy {

/// Sets the resource's own expiry to `ttl` from now.
struct Extend {
  Ttl ttl;
};
struct Protect {};
struct Unprotect {};
struct Release {};
/// Forgets the resource in any phase, with no cloud call.
struct Abandon {};
struct AddFinalizer {
  std::string name;
};
struct RemoveFinalizer {
  std::string name;
};
using Amendment =
    std::variant<Extend, Protect, Unprotect, Release, Abandon, AddFinalizer, RemoveFinalizer>;

/// Whether the amendment promises that the resource stays in the cloud. Such a one needs the
/// resource to be there, and is withdrawn if the marks cannot be rewritten. The others stand, since
/// some holds may be gone already.
bool promisesToKeep(const Amendment& amendment);

/// Edits the requests of `record`, which the caller drops on an objection. `now` is the cloud's
/// time.
Verdict amend(Record& record, const Amendment& amendment, const Neighbours& neighbours, Time now);

/// Whether `requests` still say what `amendment` made of them, which was `asked`.
bool stands(const Amendment& amendment, const Requests& requests, const Requests& asked);

/// Takes back what differs between `before` and `asked`, unless someone has changed it again.
void withdraw(Requests& requests, const Requests& before, const Requests& asked);

}  // namespace bivy::policy
