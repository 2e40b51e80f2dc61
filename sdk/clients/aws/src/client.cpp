#include <bivy/aws/client.hpp>

#include "sdk/clients/aws/src/exchange.hpp"

#include <algorithm>
#include <set>

namespace bivy::aws {
namespace {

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

Client::Client(Host& host, Login& login, const Scope& scope)
    : host_(host),
      login_(login),
      identity_{valueOf(scope.identity, "partition"), valueOf(scope.identity, "account"),
                valueOf(scope.identity, "region"), valueOf(scope.access, "assumeRole")} {}

Result<HttpResponse> Client::sendAsCaller(const Exchange& exchange) {
  const auto send = [&](const Caller& as) {
    return Channel{host_, login_.clock(), as.settings, identity_.region}.send(exchange,
                                                                              &as.credentials);
  };
  const auto caller = BIVY_TRY(login_.callerFor(host_, identity_));
  auto response = send(*caller);
  if (response || response.error().code != kBadCredentials) return response;

  auto renewed = login_.callerFor(host_, identity_, caller.get());
  if (!renewed) {
    renewed.error().refused = response.error().refused;
    return Failure(std::move(renewed).error());
  }
  if (exchange.isRead()) return send(**renewed);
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
    BIVY_TRY(perform(queryExchange(service, action, std::move(pageParams),
                                   service.omitsEmptyLists ? "" : set, page)));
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
  Request request{
      .method = "POST",
      .headers = {{"content-type", fmt::format("application/x-amz-json-{}", service.jsonVersion)},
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
    if (!service.omitsEmptyLists) return json(service, action, pageBody, member);
    return json(service, action, pageBody).map([&](JsonObject page) {
      page.emplace(member, JsonArray{});
      return page;
    });
  });
}

Result<Xml> Client::xml(const Service& service, const XmlCall& call) {
  Xml document;
  BIVY_TRY(perform(xmlExchange(service, call, document)));
  return document;
}

Result<std::vector<Xml>> Client::xmlAll(const Service& service, const XmlCall& call,
                                        std::string_view set) {
  std::vector<Xml> items;
  const auto readPage = [&](const std::string& token) -> Result<std::string> {
    auto pageCall = call;
    if (!token.empty()) pageCall.query.emplace(service.pageToken, token);
    const auto page = BIVY_TRY(xml(service, pageCall));
    const auto& next = page.text(service.nextToken);
    if ((page.at(set).name.empty() && !service.omitsEmptyLists) ||
        (page.text("IsTruncated") == "true" && next.empty())) {
      return refuse(ErrorClass::Transient, "{}:{}: the listing breaks off", service.name,
                    call.action);
    }
    std::ranges::copy(page.items(set), std::back_inserter(items));
    return next;
  };
  BIVY_TRY(forEachPage(service, call.action, readPage));
  return items;
}

}  // namespace bivy::aws
