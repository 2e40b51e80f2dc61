#pragma once

#include "core/engine/services.hpp"
#include "core/manifest/pool.hpp"

namespace bivy {

/// Checks a pool's resources against what their providers declare, and makes its template. It calls
/// no provider, and leaves the rest to `preview`. All that is wrong goes to `problems`.
PoolTemplate makeTemplate(const DeclaredPool& pool, Providers& providers, Problems& problems);

/// Refuses a template that this machine cannot make, or may not since another machine wrote it.
Result<> checkFillable(const Services& services, const Pool& pool);

}  // namespace bivy
