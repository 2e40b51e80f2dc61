#pragma once

#include <bivy/aws/settings.hpp>
#include <bivy/host.hpp>

#include <map>
#include <string>
#include <vector>

namespace bivy::aws {

/// Query or form parameters, not yet escaped.
using Params = std::multimap<std::string, std::string>;

/// A request before it has an address and a signature.
struct Request {
  std::string method = "GET";
  /// Its segments, not yet escaped.
  std::vector<std::string> path;
  Params query;
  /// Names are in lower case. All are signed.
  StringMap headers;
  std::string body;

  auto operator<=>(const Request&) const = default;
};

/// `a=1&b=2`, escaped and in the order that Signature Version 4 asks for.
std::string encodeParams(const Params& params);

/// For the few calls that take no signature.
HttpRequest address(Request request, const Endpoint& endpoint);

/// Signs with Signature Version 4, in the `authorization` header.
HttpRequest sign(Request request, const Endpoint& endpoint, const Credentials& credentials,
                 Time now);

/// A URL that carries its own signature. Whoever uses it must send the request's headers too.
std::string presign(Request request, const Endpoint& endpoint, const Credentials& credentials,
                    Time now, std::chrono::seconds lifetime);

}  // namespace bivy::aws
