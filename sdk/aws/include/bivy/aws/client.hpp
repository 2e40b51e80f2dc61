#pragma once

#include <bivy/aws/reply.hpp>
#include <bivy/aws/settings.hpp>
#include <bivy/aws/signer.hpp>
#include <bivy/host.hpp>
#include <bivy/messages.hpp>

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
};

/// Credentials, and the account that STS says they belong to.
struct Caller {
  Settings settings;
  Credentials credentials;
  std::string account;
};

/// The credentials of a process. Several threads may use it at once.
class Login {
 public:
  /// Loads the credentials and asks where they lead. `access` may name a `region`.
  Result<Scope> scope(Host& host, const StringMap& access);

  /// Credentials that lead to `identity`: those it has, unless they are `stale`, else new ones.
  Result<std::shared_ptr<const Caller>> callerFor(Host& host, const Identity& identity,
                                                  const Caller* stale = nullptr);

 private:
  Result<> load(Host& host, Settings settings, const std::string& region);

  std::mutex mutex_;
  std::shared_ptr<const Caller> caller_;
};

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

/// Calls AWS in one scope, for the length of one plugin call.
///
/// Actions that begin with Describe, Get or List are reads, and are briefly retried. Any other is
/// sent once. A success is a whole document of the expected kind, and a listing is all its pages.
class Client {
 public:
  Client(Host& host, Login& login, const Scope& scope);

  const Identity& identity() const { return identity_; }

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

  /// The JSON 1.1 protocol of Logs, SSM and Service Quotas. Returns the whole reply, which must
  /// have `member` if one is named.
  Result<JsonObject> json(const Service& service, const std::string& action, const JsonObject& body,
                          const std::string& member = {});
  /// The items in `member`.
  Result<JsonArray> jsonAll(const Service& service, const std::string& action,
                            const JsonObject& body, const std::string& member);

  /// One request, and how to read its reply.
  struct Exchange;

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
