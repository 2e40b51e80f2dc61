#pragma once

#include "agents/server/oidc.hpp"
#include "agents/server/refusal.hpp"
#include "agents/server/settings.hpp"
#include "core/model/clock.hpp"

#include <map>
#include <memory>
#include <mutex>

namespace bivy::server {

struct Credentials {
  /// The value of the caller's `authorization` header.
  std::optional<std::string_view> authorization;
  /// The names in the caller's verified certificate.
  Words certificateNames;
};

/// Authenticates callers, and enforces each account's call limits. Any thread may use it.
class AccessControl {
 public:
  /// An account. One of its calls counts as open until the last copy of this pointer is gone.
  struct Caller : std::shared_ptr<const Account> {
    /// The `sub` claim, if the caller has sent an OIDC token.
    std::string subject;
  };
  enum class CallKind { Call, Watch };

  /// The arguments must outlive this object, which must outlive each `Caller`.
  AccessControl(const Settings& settings, Http& http, const Clock& clock);

  /// Never waits for the network, so gRPC's threads may call it.
  tl::expected<Caller, Refusal> admit(const Credentials& credentials, CallKind kind);

 private:
  struct Usage {
    int calls = 0;
    int watches = 0;
    /// The level of the rate limit's leaky bucket at `spentAt`, in requests.
    double spent = 0;
    Instant spentAt;
  };

  tl::expected<Login, Refusal> identify(const Credentials& credentials) const;

  const Settings& settings_;
  const Clock& clock_;
  std::map<std::string, const Account*> byToken_;
  std::map<std::string, const Account*> byCertificate_;
  Oidc oidc_;
  std::mutex mutex_;
  std::map<const Account*, Usage> usage_;
};

}  // namespace bivy::server
