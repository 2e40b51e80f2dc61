#pragma once

// One request and its reply, whatever the protocol.

#include <bivy/aws/client.hpp>

#include <functional>

namespace bivy::aws {

struct Exchange {
  Service service;
  std::string action;
  Request request;
  /// Keeps what a successful reply holds. False if it is not the expected document.
  std::function<bool(const std::string& body)> accept;
  /// Something in the request that no error may quote.
  std::string secret;

  std::string operation() const { return fmt::format("{}:{}", service.name, action); }
  /// It changes nothing in an account. Asking for credentials counts as a read.
  bool isRead() const;
};

/// Puts the element that holds the results, which must have `member` if one is named, in `results`.
Exchange queryExchange(const Service& service, const std::string& action, Params params,
                       std::string_view member, Xml& results);

/// Puts the reply, which must have `member` if one is named, in `document`.
Exchange jsonExchange(const Service& service, const std::string& action, Request request,
                      const std::string& member, JsonObject& document);

/// Puts the reply's root in `document`.
Exchange xmlExchange(const Service& service, const XmlCall& call, Xml& document);

/// Returns the endpoint of one bucket, given that of S3.
Endpoint withBucket(Endpoint endpoint, const std::string& bucket);

/// The way to one region of AWS.
struct Channel {
  Host& host;
  ServerClock& clock;
  const Settings& settings;
  std::string region;

  /// Retries a read briefly, and sends anything else once. Null credentials leave it unsigned.
  Result<HttpResponse> send(const Exchange& exchange, const Credentials* credentials) const;
};

}  // namespace bivy::aws
