#pragma once

// Changes to the requests of a live resource. Each is one transaction that is either committed or
// refused. The engine then has to attend to the resource.

#include "core/engine/deletion.hpp"
#include "core/engine/services.hpp"
#include "core/store/store.hpp"

#include <string>

namespace bivy {

// `now` is the cloud's time, which `confirmPresent` gives.

/// Sets its own expiry to `ttl` from now.
Result<> extend(Store& store, const std::string& uid, Ttl ttl, Time now);

Result<> setProtection(Store& store, const std::string& uid, bool protect, Time now);

/// With `force` it is forgotten in any phase, and with no cloud call.
Result<> release(Store& store, const std::string& uid, bool force, Time now);

Result<> addFinalizer(Store& store, const std::string& uid, const std::string& finalizer);
Result<> removeFinalizer(Store& store, const std::string& uid, const std::string& finalizer);

/// Takes back an extend, a protection or a release that the cloud could not be told of: what
/// differs between `before` and `asked`, unless someone has changed it again.
void withdraw(Store& store, const std::string& uid, const Requests& before, const Requests& asked);

/// Rolls the expiry of this process's run `ahead`. Returns the resources that follow it.
Uids beat(const Services& services, const std::string& namespaceName, Duration ahead);

}  // namespace bivy
