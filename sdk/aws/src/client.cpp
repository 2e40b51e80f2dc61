#include <bivy/aws/client.hpp>

#include <algorithm>
#include <functional>
#include <random>
#include <set>

namespace bivy::aws {

struct Client::Exchange {
  Service service;
  std::string action;
  Request request;
  /// Keeps what a successful reply holds. False if it is not the expected document.
  std::function<bool(const std::string& body)> accept;

  std::string operation() const { return fmt::format("{}:{}", service.name, action); }
  bool isRead() const {
    return action.starts_with("Describe") || action.starts_with("Get") ||
           action.starts_with("List");
  }
};

namespace {

using Exchange = Client::Exchange;

constexpr int kReadTries = 4;
constexpr Duration kFirstBackoff = 200ms;

/// AWS quotes the request, token and all, when it disagrees about a signature.
void redact(std::string& text, const std::string& secret) {
  constexpr std::string_view kMask = "[redacted]";
  if (secret.empty()) return;
  for (std::size_t at = 0; (at = text.find(secret, at)) != std::string::npos; at += kMask.size()) {
    text.replace(at, secret.size(), kMask);
  }
}

Result<HttpResponse> sendOnce(Host& host, const HttpRequest& request, const Exchange& exchange) {
  auto response = BIVY_TRY(host.send(request));
  if (response.status / 100 != 2) return Failure(errorOf(response, request.operation));
  if (exchange.accept(response.body)) return response;
  return fail(ErrorClass::Transient, "{}: the reply is cut short, or is not from AWS",
              request.operation);
}

/// Waits before the next try of a read, or says that there should be none.
bool backOff(Host& host, const Error& error, int tries) {
  const bool mayPass = error.class_ == ErrorClass::Throttled ||
                       (error.class_ == ErrorClass::Transient && !isNotFound(error));
  if (!mayPass || error.retryAfter || tries == kReadTries || host.cancelled()) return false;
  std::random_device random;
  const auto longest = kFirstBackoff.count() << (tries - 1);
  host.pause(Duration(std::uniform_int_distribution(longest / 4, longest)(random)));
  return !host.cancelled();
}

Result<HttpResponse> send(Host& host, const Caller& caller, const std::string& region,
                          const Exchange& exchange) {
  const auto endpoint = BIVY_TRY(caller.settings.endpoint(exchange.service, region));
  for (int tries = 1;; ++tries) {
    auto request = sign(exchange.request, endpoint, caller.credentials, host.now());
    request.operation = exchange.operation();
    request.mutating = !exchange.isRead();
    auto response = sendOnce(host, request, exchange);
    if (response) return response;
    auto& error = response.error();
    redact(error.message, caller.credentials.sessionToken);
    if (request.mutating) return response;
    error.refused = true;
    if (!backOff(host, error, tries)) return response;
  }
}

/// Puts the element that holds the results, which must have `member` if one is named, in `results`.
Exchange queryExchange(const Service& service, const std::string& action, Params params,
                       std::string_view member, Xml& results) {
  params.insert({{"Action", action}, {"Version", std::string(service.version)}});
  return {service,
          action,
          {.method = "POST",
           .headers = {{"content-type", "application/x-www-form-urlencoded; charset=utf-8"}},
           .body = encodeParams(params)},
          [action, member, &results](const std::string& body) {
            auto root = parseXml(body);
            if (!root || root->name != action + "Response") return false;
            // EC2 alone does not wrap its results.
            const auto wrapper = std::ranges::find(root->children, action + "Result", &Xml::name);
            results = std::move(wrapper == root->children.end() ? *root : *wrapper);
            return member.empty() || !results.at(member).name.empty();
          }};
}

/// Puts the reply, which must have `member` if one is named, in `document`.
Exchange jsonExchange(const Service& service, const std::string& action, Request request,
                      const std::string& member, JsonObject& document) {
  return {service, action, std::move(request), [member, &document](const std::string& body) {
            auto json = parseJson(body.empty() ? "{}" : body);
            if (!json || !json->is_object()) return false;
            document = std::move(json->get_object());
            return member.empty() || document[member].is_structured();
          }};
}

/// `readPage` takes a page's token, empty for the first, and returns that of the next.
Result<> forEachPage(const Service& service, const std::string& action,
                     const std::function<Result<std::string>(const std::string&)>& readPage) {
  std::set<std::string> seen;
  std::string token;
  do {
    token = BIVY_TRY(readPage(token));
    if (!seen.insert(token).second) {
      return refuse(ErrorClass::Transient, "{}:{}: the listing repeats a page", service.name,
                    action);
    }
  } while (!token.empty());
  return {};
}

Result<JsonArray> collectPages(
    const Service& service, const std::string& action, const std::string& member,
    const std::function<Result<JsonObject>(const std::string& token)>& fetchPage) {
  JsonArray items;
  const auto readPage = [&](const std::string& token) -> Result<std::string> {
    auto page = BIVY_TRY(fetchPage(token));
    const auto next = page[service.nextToken];
    const auto* listed = page[member].if_array();
    if (listed == nullptr || !(next.is_null() || next.is_string())) {
      return refuse(ErrorClass::Transient, "{}:{}: the reply is not a listing", service.name,
                    action);
    }
    items.insert(items.end(), listed->begin(), listed->end());
    return next.is_null() ? "" : std::string(next.get_string());
  };
  BIVY_TRY(forEachPage(service, action, readPage));
  return items;
}

}  // namespace

Result<> Login::load(Host& host, Settings settings, const std::string& region) {
  caller_.reset();
  Caller caller{.credentials = BIVY_TRY(settings.credentials())};
  caller.settings = std::move(settings);
  Xml reply;
  BIVY_TRY(
      send(host, caller, region, queryExchange(kSts, "GetCallerIdentity", {}, "Account", reply)));
  caller.account = reply.text("Account");
  caller_ = std::make_shared<const Caller>(std::move(caller));
  return {};
}

Result<Scope> Login::scope(Host& host, const StringMap& access) {
  auto settings = BIVY_TRY(Settings::load());
  const auto region = BIVY_TRY(settings.region(valueOf(access, "region")));
  const std::scoped_lock lock(mutex_);
  BIVY_TRY(load(host, std::move(settings), region));
  return Scope{.identity = {{"partition", std::string(partitionOf(region))},
                            {"account", caller_->account},
                            {"region", region}},
               .access = {{"region", region}}};
}

Result<std::shared_ptr<const Caller>> Login::callerFor(Host& host, const Identity& identity,
                                                       const Caller* stale) {
  const std::scoped_lock lock(mutex_);
  if (!caller_ || caller_.get() == stale || caller_->account != identity.account) {
    auto settings = BIVY_TRY(Settings::load());
    BIVY_TRY(load(host, std::move(settings), identity.region));
  }
  if (caller_->account == identity.account) return caller_;
  return Failure(Error{ErrorClass::Denied,
                       fmt::format("the credentials lead to account {}; use some for account {}",
                                   caller_->account, identity.account),
                       true, kWrongScope});
}

Client::Client(Host& host, Login& login, const Scope& scope)
    : host_(host),
      login_(login),
      identity_{valueOf(scope.identity, "partition"), valueOf(scope.identity, "account"),
                valueOf(scope.identity, "region")} {}

Result<HttpResponse> Client::sendAsCaller(const Exchange& exchange) {
  const auto caller = BIVY_TRY(login_.callerFor(host_, identity_));
  auto response = send(host_, *caller, identity_.region, exchange);
  if (response || response.error().code != kBadCredentials) return response;

  auto renewed = login_.callerFor(host_, identity_, caller.get());
  if (!renewed) {
    renewed.error().refused = response.error().refused;
    return Failure(std::move(renewed).error());
  }
  if (exchange.isRead()) return send(host_, **renewed, identity_.region, exchange);
  // A repeat needs an intent of its own, so it is left to the engine.
  response.error().class_ = ErrorClass::Transient;
  response.error().code.clear();
  return response;
}

Result<> Client::perform(const Exchange& exchange) {
  const bool shared = sharedReads_ && exchange.isRead();
  if (shared) {
    const auto earlier = sharedReads_->find(exchange.request);
    if (earlier != sharedReads_->end() && exchange.accept(earlier->second.body)) return {};
  }
  auto response = BIVY_TRY(sendAsCaller(exchange));
  if (shared) sharedReads_->emplace(exchange.request, std::move(response));
  return {};
}

Result<Xml> Client::query(const Service& service, const std::string& action, Params params) {
  Xml results;
  BIVY_TRY(perform(queryExchange(service, action, std::move(params), {}, results)));
  return results;
}

Result<std::vector<Xml>> Client::queryAll(const Service& service, const std::string& action,
                                          const Params& params, std::string_view set) {
  std::vector<Xml> items;
  const auto readPage = [&](const std::string& token) -> Result<std::string> {
    auto pageParams = params;
    if (!token.empty()) pageParams.emplace(service.pageToken, token);
    Xml page;
    BIVY_TRY(perform(queryExchange(service, action, std::move(pageParams), set, page)));
    std::ranges::copy(page.items(set), std::back_inserter(items));
    if (service.name != kIam.name) return page.text(service.nextToken);
    if (page.text("IsTruncated") != "true") return "";
    if (!page.text("Marker").empty()) return page.text("Marker");
    return refuse(ErrorClass::Transient, "{}:{}: the listing breaks off", service.name, action);
  };
  BIVY_TRY(forEachPage(service, action, readPage));
  return items;
}

Result<JsonObject> Client::restDocument(const Service& service, const RestCall& call) {
  Request request{.method = call.method, .path = call.path, .query = call.query};
  if (!call.body.empty()) {
    request.headers["content-type"] = "application/json";
    request.body = serialize(call.body);
  }
  JsonObject document;
  BIVY_TRY(perform(jsonExchange(service, call.action, std::move(request), call.member, document)));
  return document;
}

Result<Json> Client::rest(const Service& service, const RestCall& call) {
  auto document = BIVY_TRY(restDocument(service, call));
  if (call.member.empty()) return Json(std::move(document));
  return std::move(document[call.member]);
}

Result<JsonArray> Client::restAll(const Service& service, const RestCall& call) {
  return collectPages(service, call.action, call.member, [&](const std::string& token) {
    auto pageCall = call;
    if (!token.empty()) pageCall.query.emplace(service.pageToken, token);
    return restDocument(service, pageCall);
  });
}

Result<JsonObject> Client::json(const Service& service, const std::string& action,
                                const JsonObject& body, const std::string& member) {
  Request request{.method = "POST",
                  .headers = {{"content-type", "application/x-amz-json-1.1"},
                              {"x-amz-target", fmt::format("{}.{}", service.target, action)}},
                  .body = serialize(body)};
  JsonObject document;
  BIVY_TRY(perform(jsonExchange(service, action, std::move(request), member, document)));
  return document;
}

Result<JsonArray> Client::jsonAll(const Service& service, const std::string& action,
                                  const JsonObject& body, const std::string& member) {
  return collectPages(service, action, member, [&](const std::string& token) {
    auto pageBody = body;
    if (!token.empty()) pageBody[service.pageToken] = token;
    return json(service, action, pageBody, member);
  });
}

}  // namespace bivy::aws
