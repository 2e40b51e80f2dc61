#pragma once

#include <bivy/aws/client.hpp>

namespace bivy::aws {

/// Sends requests to one bucket with the operator's own credentials, in whatever account and region
/// the bucket is. It asks STS only if the credentials need it, so it also suits other servers of
/// the S3 protocol. Several threads may use it at once.
class S3Bucket {
 public:
  /// `host` must outlive this object.
  S3Bucket(Host& host, std::string name) : host_(host), name_(std::move(name)) {}

  /// Returns a response of any status. `request.path` is the object's key. A request is sent again
  /// only if it was refused for its region, its date or credentials that have expired.
  Result<HttpResponse> send(const std::string& action, const Request& request, Duration timeout);

 private:
  /// What a request is signed with.
  struct Signing {
    Endpoint endpoint;
    Credentials credentials;
    std::string caFile;
  };

  Result<Signing> prepare();
  /// Returns true if `response` has corrected what the request was signed with.
  bool learnFrom(const HttpResponse& response, const Signing& used, Time signedAt);

  Host& host_;
  std::string name_;
  ServerClock clock_;

  std::mutex mutex_;
  std::optional<Settings> settings_;
  /// The operator's region, which credentials come from, and the bucket's.
  std::string ownRegion_;
  std::string region_;
  std::optional<Credentials> credentials_;
  Time renewAt_;
};

}  // namespace bivy::aws
