#pragma once

#include <bivy/error.hpp>
#include <bivy/json.hpp>
#include <bivy/time.hpp>

#include <functional>
#include <string>

namespace bivy {

struct HttpRequest {
  std::string method = "GET";
  std::string url;
  StringMap headers;
  std::string body;
  /// False only for a request that changes nothing. A mutating one is sent at most once, and only
  /// while the intent that covers it is fresh.
  bool mutating = true;
  /// Its name in logs, such as `ec2:CreateVpc`.
  std::string operation;
  Duration timeout = 30s;
  /// PEM files: the certificates to trust in place of the system's, and a client certificate.
  std::string caFile;
  std::string certFile;
  std::string keyFile;
  /// For link-local and loopback services, which the proxy variables must not divert.
  bool direct = false;
  /// The same three as PEM text, each in place of its file.
  std::string caPem;
  std::string certPem;
  std::string keyPem;
  /// Takes the body of a 2xx response piece by piece as it arrives, and returns false to hang up.
  /// It does not cross the plugin boundary: a plugin gets the whole body in the response.
  std::function<bool(std::string_view)> stream;
  /// Accept any certificate from the server. Only for a user who has asked for that.
  bool insecure = false;
};
// Bodies may be any bytes, so they travel beside the JSON.
BOOST_DESCRIBE_STRUCT(HttpRequest, (),
                      (method, url, headers, mutating, operation, timeout, caFile, certFile,
                       keyFile, direct, caPem, certPem, keyPem, insecure))

struct HttpResponse {
  int status = 0;
  /// Names are in lower case.
  StringMap headers;
  std::string body;
};
BOOST_DESCRIBE_STRUCT(HttpResponse, (), (status, headers))

enum class LogLevel { Debug, Info, Warning };

/// What bivy offers a provider during one call. Clients take it as their whole outside world.
class Host {
 public:
  virtual ~Host() = default;

  /// Any HTTP status is a response. An error is `refused` if the request was a read or never left.
  /// Redirects are not followed.
  virtual Result<HttpResponse> send(const HttpRequest& request) = 0;
  virtual void log(LogLevel level, std::string_view text) = 0;
  virtual Time now() = 0;
  /// Returns early once the call is cancelled.
  virtual void pause(Duration duration) = 0;
  /// True once the call should start nothing new: bivy has begun to destroy, or the intent is
  /// stale.
  virtual bool cancelled() = 0;
};

}  // namespace bivy
