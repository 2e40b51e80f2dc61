#pragma once

#include "core/host/provider.hpp"
#include "core/host/rate_limit.hpp"
#include "core/model/clock.hpp"

#include <bivy/host.hpp>

#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace bivy {

struct HttpSettings {
  /// The certificates in this file are trusted in place of the system's.
  std::string caFile;
  /// The rate limit of each endpoint. The default is EC2's own for reads: 20 a second after 100.
  /// An interval of zero sets no limit.
  Duration requestInterval = 50ms;
};

/// The HTTP client of all plugins, on libcurl. It keeps connections, verifies TLS and obeys the
/// proxy variables. Any thread may use it.
class Http {
 public:
  Http(const Clock& clock, HttpSettings settings);

  /// A mutating request is sent at most once, and not after `limits.sendBy`. A read is given up
  /// when the call is cancelled.
  Result<HttpResponse> send(const HttpRequest& request, const CallLimits& limits);

 private:
  /// A libcurl handle, which owns the connections that it has made.
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  Handle borrow(const std::string& endpoint);

  const Clock& clock_;
  HttpSettings settings_;
  RateLimit rateLimit_;
  std::mutex mutex_;
  std::multimap<std::string, Handle> idle_;
};

/// Refuses a request that a call with these limits may never send.
Result<> checkAllowed(const HttpRequest& request, const CallLimits& limits);

/// Sleeps until `instant`, or until the call is cancelled.
void pauseUntil(const Clock& clock, Instant instant, const CallLimits& limits);

}  // namespace bivy
