#pragma once

#include <bivy/aws/eks_token.hpp>
#include <bivy/aws/reply.hpp>
#include <bivy/aws/settings.hpp>
#include <bivy/aws/signer.hpp>
#include <bivy/host.hpp>
#include <bivy/messages.hpp>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace bivy::aws {

struct Identity {
  std::string partition;
  std::string account;
  std::string region;
  /// The role that leads there, if the operator's own credentials do not. It is not compared.
  std::string assumeRole;
};

/// The time by AWS's clock, which signatures and expiries go by.
class ServerClock {
 public:
  Time now(Host& host) const { return host.now() + skew_.load(); }
  void set(Host& host, Time time) { skew_ = time - host.now(); }

 private:
  std::atomic<Duration> skew_{};
};

/// Credentials, and the account that STS says they belong to.
struct Caller {
  Settings settings;
  Credentials credentials;
  std::string account;
};

/// The credentials of a process. Several threads may use it at once, and one at a time renews them.
class Login {
 public:
  /// Loads the credentials and asks where they lead. `access` may name a `region` and `assumeRole`.
  Result<Scope> scope(Host& host, const StringMap& access);

  /// Credentials that lead to `identity`: those it has, or new ones if they are `stale` or about to
  /// expire.
  Result<std::shared_ptr<const Caller>> callerFor(Host& host, const Identity& identity,
                                                  const Caller* stale = nullptr);

  ServerClock& clock() { return clock_; }

 private:
  using Test = std::function<bool(const Caller&)>;

  struct Seat {
    std::shared_ptr<const Caller> caller;
    Time renewAt;
    bool loading = false;
  };

  /// The caller that it has, if that `fits` and is not due; else a new one, of whatever account.
  Result<std::shared_ptr<const Caller>> current(Host& host, const Identity& identity,
                                                const Test& fits);

  ServerClock clock_;
  std::mutex mutex_;
  std::condition_variable loaded_;
  /// By partition and role.
  std::map<std::pair<std::string, std::string>, Seat> seats_;
};

struct Exchange;

/// A call in the REST-JSON protocol.
struct RestCall {
  std::string action;
  std::string method;
  std::vector<std::string> path;
  /// The member of the reply to return, which must be there. Empty: all of it.
  std::string member;
  Params query;
  JsonObject body;
};

/// A call in the REST-XML protocol of S3 and Route 53.
struct XmlCall {
  std::string action;
  std::string method;
  /// For S3, the first segment is the bucket, which must be in the client's region.
  std::vector<std::string> path;
  /// The name that the reply's root must have. Empty: the reply has no body.
  std::string root;
  Params query;
  std::string body;
  StringMap headers;
};

/// Calls AWS in one scope, for the length of one plugin call.
///
/// Actions that begin with Describe, Get or List are reads, and are briefly retried. Any other is
/// sent once. A success is a whole document of the expected kind, and a listing is all its pages.
class Client {
 public:
  Client(Host& host, Login& login, const Scope& scope);

  const Identity& identity() const { return identity_; }
  Host& host() const { return host_; }
  /// The time by AWS's clock.
  Time now() const { return login_.clock().now(host_); }

  /// From now on a repeated read gets the answer of the first, so that kinds can share listings.
  void shareReads() { sharedReads_.emplace(); }

  /// The Query protocol of EC2, ELB, IAM and STS. Returns the element that holds the results.
  Result<Xml> query(const Service& service, const std::string& action, Params params);
  /// The items in the element `set`.
  Result<std::vector<Xml>> queryAll(const Service& service, const std::string& action,
                                    const Params& params, std::string_view set);

  Result<Json> rest(const Service& service, const RestCall& call);
  /// The items in the call's `member`.
  Result<JsonArray> restAll(const Service& service, const RestCall& call);

  /// The JSON protocols of Logs, SQS, SSM and others. Returns the whole reply, which must
  /// have `member` if one is named.
  Result<JsonObject> json(const Service& service, const std::string& action, const JsonObject& body,
                          const std::string& member = {});
  /// The items in `member`.
  Result<JsonArray> jsonAll(const Service& service, const std::string& action,
                            const JsonObject& body, const std::string& member);

  /// Returns the reply's root.
  Result<Xml> xml(const Service& service, const XmlCall& call);
  /// The items in the element `set`.
  Result<std::vector<Xml>> xmlAll(const Service& service, const XmlCall& call,
                                  std::string_view set);

  /// Signed with the credentials that this client's calls use.
  Result<EksToken> eksToken(const std::string& clusterName);

 private:
  Result<> perform(const Exchange& exchange);
  Result<HttpResponse> sendAsCaller(const Exchange& exchange);
  Result<JsonObject> restDocument(const Service& service, const RestCall& call);

  Host& host_;
  Login& login_;
  Identity identity_;
  std::optional<std::map<Request, HttpResponse>> sharedReads_;
};

}  // namespace bivy::aws
