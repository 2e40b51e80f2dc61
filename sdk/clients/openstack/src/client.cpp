#include <bivy/openstack/client.hpp>

#include <bivy/encoding.hpp>

#include <boost/algorithm/string/replace.hpp>

namespace bivy::openstack {
namespace {

std::string operationOf(const Call& call) {
  return fmt::format("{}: {}", call.service.type, call.action);
}

std::string actionOn(std::string_view verb, std::string_view noun) {
  auto action = fmt::format("{} {}", verb, noun);
  std::ranges::replace(action, '_', ' ');
  return action;
}

std::string_view nounOf(const Collection& collection) {
  return collection.singular.empty() ? collection.plural : collection.singular;
}

/// Returns the link to the next page, or "" on the last page.
std::string nextLink(const Collection& collection, const Object& page) {
  for (const auto& link : page.children(fmt::format("{}_links", collection.plural))) {
    if (link.text("rel") == "next") return link.text("href");
  }
  return page.text("next");
}

/// Returns only a link's `marker=…`. Behind a proxy the link often names the wrong host, and the
/// token must go to no other host.
std::string markerIn(const std::string& link) {
  const auto at = std::min(link.find("?marker="), link.find("&marker="));
  return at == std::string::npos ? "" : link.substr(at + 1, link.find('&', at + 1) - at - 1);
}

Failure brokenListing(const Collection& collection, std::string_view fault) {
  return refuse(ErrorClass::Transient, "{}: {}: the listing {}", collection.service.type,
                actionOn("list", collection.plural), fault);
}

}  // namespace

std::string escape(std::string_view text) {
  // Dots are escaped too, so that an id of `..` cannot name another path.
  return boost::replace_all_copy(percentEncode(text), ".", "%2E");
}

std::string pathOf(const Collection& collection, const std::string& id) {
  return fmt::format("{}/{}", collection.path, escape(id));
}

Result<Time> Client::now() { return host_.now() + BIVY_TRY(token())->clockOffset; }

Result<bool> Client::offers(const Service& service) {
  const auto token = BIVY_TRY(login_.tokenFor(host_, scope_));
  return BIVY_TRY(token->urlOf(service, valueOf(scope_.identity, "region"))).has_value();
}

Result<Object> Client::sendWith(const Token& token, const Call& call) {
  const auto& service = call.service;
  const auto url = BIVY_TRY(token.urlOf(service, valueOf(scope_.identity, "region")));
  if (!url) return refuse(ErrorClass::Fatal, "the catalog has no {} service", service.type);

  auto request = requestTo(*url + call.path, token.settings);
  request.method = call.method;
  request.mutating = call.method != "GET";
  request.operation = operationOf(call);
  request.headers["X-Auth-Token"] = token.secret;
  if (!service.microversion.empty())
    request.headers["OpenStack-API-Version"] = service.microversion;
  if (!call.body.empty()) {
    request.headers["Content-Type"] = "application/json";
    request.body = serialize(call.body);
  }
  auto reply = BIVY_TRY(exchange(host_, request, call.member));
  // An endpoint from before microversions ignores the header, and would show no marks.
  if (!request.mutating && !service.microversion.empty() &&
      !reply.headers.contains("openstack-api-version")) {
    return refuse(ErrorClass::Fatal, "{}: this endpoint has no microversions, and bivy needs {}",
                  request.operation, service.microversion);
  }
  return std::move(reply.document);
}

Result<Object> Client::send(const Call& call) {
  const auto unauthorized = [](const Result<Object>& reply) {
    return !reply && reply.error().code == kUnauthorized;
  };
  const auto operation = operationOf(call);
  const auto token = BIVY_TRY(login_.tokenFor(host_, scope_));
  auto reply = sendWith(*token, call);
  if (unauthorized(reply)) {
    const auto renewed = BIVY_TRY(login_.renew(host_, scope_, *token, operation, reply.error()));
    if (call.method != "GET") {
      // A repeat needs an intent of its own, so it is left to the engine.
      reply.error().class_ = ErrorClass::Transient;
      return reply;
    }
    reply = sendWith(*renewed, call);
  }
  if (!unauthorized(reply)) login_.accepted(scope_, operation);
  return reply;
}

Result<Object> Client::readPage(const Collection& collection, const std::string& query) {
  auto page = BIVY_TRY(
      send({.service = collection.service,
            .method = "GET",
            .action = actionOn("list", collection.plural),
            .path = fmt::format("{}{}{}{}", collection.path, collection.detail,
                                query.empty() ? "" : "?", query.empty() ? "" : query.substr(1)),
            .member = collection.plural}));
  if (page.members().at(collection.plural).is_array()) return page;
  return brokenListing(collection, "is not a list");
}

Result<std::vector<Object>> Client::listByMarker(const Collection& collection,
                                                 const std::string& query) {
  std::vector<Object> all;
  std::set<std::string> markers;
  for (auto pageQuery = query;;) {
    const auto page = readPage(collection, pageQuery);
    if (!page) {
      const auto& error = page.error();
      const bool markerIsGone =
          !markers.empty() && (isNotFound(error) || error.class_ == ErrorClass::Invalid);
      return markerIsGone ? brokenListing(collection, "changed while it was read") : Failure(error);
    }
    for (auto& item : page->children(collection.plural)) {
      // Nova wraps each key pair of a listing.
      const bool wrapped = item.members().size() == 1 && item.has(collection.singular);
      all.push_back(wrapped ? item.child(collection.singular) : std::move(item));
    }
    const auto link = nextLink(collection, *page);
    if (link.empty()) return all;
    const auto marker = markerIn(link);
    if (marker.empty() || !markers.insert(marker).second) {
      return brokenListing(collection, "breaks off");
    }
    pageQuery = fmt::format("{}&{}", query, marker);
  }
}

/// Pages overlap by one, which shows if a removal has shifted an object out of sight.
Result<std::vector<Object>> Client::listByOffset(const Collection& collection,
                                                 const std::string& query) {
  std::vector<Object> all;
  for (std::size_t overlap = 0;;) {
    const auto offset = fmt::format("{}&offset={}", query, all.size() - overlap);
    const auto page = BIVY_TRY(readPage(collection, offset)).children(collection.plural);
    const bool joins = !page.empty() && !all.empty() && page.front().id() == all.back().id();
    if (joins != (overlap == 1)) return brokenListing(collection, "changed while it was read");
    if (page.size() == overlap) return all;
    all.insert(all.end(), std::next(page.begin(), joins ? 1 : 0), page.end());
    overlap = page.size() > 1 ? 1 : 0;
  }
}

Result<std::vector<Object>> Client::list(const Collection& collection, const StringMap& filters) {
  std::string query;
  for (const auto& [key, value] : filters) query += fmt::format("&{}={}", key, escape(value));
  if (collection.pageSize > 0) query += fmt::format("&limit={}", collection.pageSize);
  return collection.pagedByOffset ? listByOffset(collection, query)
                                  : listByMarker(collection, query);
}

Result<std::vector<Object>> Client::listOwn(const Collection& collection, StringMap filters) {
  // The other services keep to the token's project by themselves.
  const auto type = collection.service.type;
  if (type == kNetwork.type || type == kLoadBalancing.type) filters["project_id"] = project();
  auto all = BIVY_TRY(list(collection, filters));
  std::erase_if(all, [this](const Object& each) {
    return !each.project().empty() && each.project() != project();
  });
  return all;
}

Result<std::optional<Object>> Client::find(const Collection& collection, const std::string& id) {
  const auto& member = collection.singular;
  const auto reply = send({collection.service,
                           "GET",
                           actionOn("read", nounOf(collection)),
                           pathOf(collection, id),
                           {},
                           member});
  if (reply) return member.empty() ? *reply : reply->child(member);
  if (isNotFound(reply.error())) return std::nullopt;
  return Failure(reply.error());
}

Result<Object> Client::create(const Collection& collection, JsonObject fields,
                              JsonObject envelope) {
  const auto& member = collection.singular;
  envelope[member] = std::move(fields);
  return BIVY_TRY(send({collection.service, "POST", actionOn("create", member),
                        std::string(collection.path), std::move(envelope), member}))
      .child(member);
}

Result<Object> Client::update(const Collection& collection, const std::string& id,
                              JsonObject fields) {
  const auto& member = collection.singular;
  return BIVY_TRY(send({collection.service, "PUT", actionOn("update", member),
                        pathOf(collection, id), JsonObject{{member, std::move(fields)}}, member}))
      .child(member);
}

Result<bool> Client::remove(const Collection& collection, const std::string& id,
                            std::string_view query) {
  const auto reply = send({collection.service, "DELETE", actionOn("delete", nounOf(collection)),
                           pathOf(collection, id).append(query)});
  if (reply || isNotFound(reply.error())) return reply.has_value();
  return Failure(reply.error());
}

}  // namespace bivy::openstack
