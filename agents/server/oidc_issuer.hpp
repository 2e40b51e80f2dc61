#pragma once

#include "agents/server/oidc_jwt.hpp"
#include "core/host/http.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace bivy::server {

/// Whether keys can safely come from `url`: by https, or by plain http from this machine.
bool isSafeKeySource(const std::string& url);

/// Keeps the keys of one OIDC issuer. It fetches them on a thread of its own, so that no caller
/// waits for the network. Any thread may use it.
class Issuer {
 public:
  /// Starts to fetch the keys, and fetches them again every `refresh`.
  Issuer(std::string url, Duration refresh, Http& http, const Clock& clock);

  /// Fails as `Denied` if the issuer did not sign the token, and as `Transient` if that cannot be
  /// told yet.
  Result<> checkSignature(Jwt& token);

 private:
  struct Keys {
    std::vector<Jwk> all;
    /// When the fetch began.
    Moment fetched;
  };

  void keepFresh(const std::stop_token& stop);
  Result<std::vector<Jwk>> fetch(const CallLimits& limits);
  Result<std::string> download(const std::string& url, const CallLimits& limits);

  const std::string url_;
  const Duration refresh_;
  Http& http_;
  const Clock& clock_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Keys> keys_;
  /// A token has named an unknown key since the last fetch began.
  bool wanted_ = false;
  std::jthread thread_;
};

}  // namespace bivy::server
