#pragma once

#include "agents/server/refusal.hpp"
#include "agents/server/settings.hpp"
#include "core/model/clock.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace bivy::server {

/// What a caller has shown.
struct Credentials {
  /// The value of its `authorization` header.
  std::optional<std::string_view> authorization;
  /// The names in its verified certificate.
  Words certificateNames;
};

/// Knows callers, and keeps each account to its share. For any thread.
class AccessControl {
 public:
  /// An account with one of its calls open, until the last copy goes.
  using Caller = std::shared_ptr<const Account>;
  enum class CallKind { Call, Watch };

  /// Both must outlive it, and it must outlive its passes.
  AccessControl(const Settings& settings, const Clock& clock);

  tl::expected<Caller, Refusal> admit(const Credentials& credentials, CallKind kind);

 private:
  struct Usage {
    int calls = 0;
    int watches = 0;
    /// Requests not yet made up for by the time that has passed.
    double spent = 0;
    Instant spentAt;
  };

  const Account* identify(const Credentials& credentials) const;

  const Settings& settings_;
  const Clock& clock_;
  std::map<std::string, const Account*> byToken_;
  std::map<std::string, const Account*> byCertificate_;
  std::mutex mutex_;
  std::map<const Account*, Usage> usage_;
};

}  // namespace bivy::server
