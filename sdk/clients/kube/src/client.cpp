#include <bivy/kube/client.hpp>

namespace bivy::kube {
namespace {

constexpr int kReadTries = 3;
constexpr Duration kFirstBackoff = 200ms;
constexpr int kPageSize = 100;
constexpr std::size_t kLongestMessage = 1000;
constexpr std::size_t kLongestEvent = 32 << 20;

std::string rootOf(const std::string& apiVersion) {
  return (apiVersion.find('/') == std::string::npos ? "/api/" : "/apis/") + apiVersion;
}

std::string actionOn(std::string_view verb, const Type& type, const Key& key) {
  return fmt::format("{} {} {}", verb, type.kind, type.namespaced ? key.text() : key.name);
}

/// With an empty name, a delete would take the whole collection.
Result<std::string> objectPath(const Type& type, const Key& key) {
  const auto isSegment = [](const std::string& text) {
    return !text.empty() && text != "." && text != ".." &&
           text.find_first_of("/%") == std::string::npos;
  };
  if (isSegment(key.name) && (!type.namespaced || isSegment(key.namespace_))) {
    return pathOf(type, key);
  }
  return refuse(ErrorClass::Invalid, "{:?} in the namespace {:?} cannot name a {}", key.name,
                key.namespace_, type.kind);
}

/// Returns a collection's path. It ends in a query, to which more can be added.
std::string queryPath(const Type& type, const Query& query, std::string_view first) {
  auto path = fmt::format("{}?{}", pathOf(type, {query.namespace_}), first);
  if (!query.labels.empty()) path += "&labelSelector=" + percentEncode(query.labels);
  if (!query.fields.empty()) path += "&fieldSelector=" + percentEncode(query.fields);
  return path;
}

Json typed(const Type& type, Json object) {
  if (auto* members = object.if_object()) {
    (*members)["apiVersion"] = type.apiVersion;
    (*members)["kind"] = type.kind;
  }
  return object;
}

bool hasCause(const Json& status, std::string_view reason) {
  return std::ranges::any_of(itemsAt(status, "/details/causes"),
                             [&](const Json& cause) { return textAt(cause, "/reason") == reason; });
}

std::string codeOf(int code, const Json& status) {
  if (code == 404) {
    // For a path that it does not serve, the server sends plain text or a Status without a name.
    const bool named = !textAt(status, "/details/name").empty();
    return named && textAt(status, "/reason") == kNotFound ? kNotFound : kNotServed;
  }
  if (code == 410 || hasCause(status, "ResourceVersionTooLarge")) return kExpired;
  if (hasCause(status, kNamespaceTerminating)) return kNamespaceTerminating;
  return textAt(status, "/reason");
}

ErrorClass classOf(int code, const Json& status) {
  switch (code) {
    case 400:
    case 413:
    case 422:
      return ErrorClass::Invalid;
    case 401:
      return ErrorClass::Denied;
    case 403:
      return textAt(status, "/message").find("exceeded quota") == std::string::npos
                 ? ErrorClass::Denied
                 : ErrorClass::Quota;
    case 409:
      return textAt(status, "/reason") == kAlreadyExists || hasCause(status, "FieldManagerConflict")
                 ? ErrorClass::Conflict
                 : ErrorClass::Transient;
    case 429:
      return ErrorClass::Throttled;
    // A definition that was just applied takes a moment to be served.
    case 404:
      return codeOf(code, status) == kNotServed ? ErrorClass::Transient : ErrorClass::Fatal;
    default:
      return code == 408 || code == 410 || (code >= 500 && code != 501) ? ErrorClass::Transient
                                                                        : ErrorClass::Fatal;
  }
}

/// `body` counts only if it is a Status: a proxy's page says nothing about the cluster.
Error errorOf(const HttpRequest& request, int code, const Json& body) {
  const auto status = textAt(body, "/kind") == "Status" ? body : Json();
  auto said = textAt(status, "/message");
  std::ranges::replace(said, '\n', ' ');
  if (said.size() > kLongestMessage) said = said.substr(0, said.rfind(' ', kLongestMessage)) + " …";
  if (said.empty()) said = fmt::format("HTTP status {}", code);
  return {classOf(code, status), fmt::format("{}: {}", request.operation, said),
          !request.mutating || (code / 100 == 4 && code != 408), codeOf(code, status)};
}

Error errorOf(const HttpRequest& request, HttpResponse response) {
  auto error = errorOf(request, response.status, parseJson(response.body).value_or(Json()));
  error.requestId = response.headers["audit-id"];
  const auto wait = parseDuration(response.headers["retry-after"] + 's');
  if (wait && *wait > 0s) error.retryAfter = wait;
  return error;
}

Error garbled(std::string_view action, bool mutating) {
  return {ErrorClass::Transient,
          fmt::format("{}: the reply is cut short, or is not from Kubernetes", action), !mutating};
}

Result<Json> objectIn(const HttpRequest& request, const HttpResponse& response) {
  auto object = parseJson(response.body);
  if (object && !textAt(*object, "/kind").empty()) return object;
  return Failure(garbled(request.operation, request.mutating));
}

/// Splits the body of a watch into its events, one to a line.
struct EventReader {
  const HttpRequest& request;
  std::string& version;
  const std::function<void(Change, Json)>& visit;
  std::string rest;
  std::optional<Error> error;

  bool feed(std::string_view piece) {
    for (auto end = piece.find('\n'); end != std::string_view::npos && !error;
         end = piece.find('\n')) {
      take(std::exchange(rest, {}).append(piece.substr(0, end)));
      piece.remove_prefix(end + 1);
    }
    rest += piece;
    if (rest.size() > kLongestEvent) error = garbled(request.operation, false);
    return !error;
  }

  void take(const std::string& line) {
    auto event = parseJson(line).value_or(Json());
    const auto type = textAt(event, "/type");
    auto next = textAt(event, "/object/metadata/resourceVersion");
    if (type == "ERROR") {
      const int code = fromJson<int>(valueAt(event, "/object/code")).value_or(500);
      error = errorOf(request, code, valueAt(event, "/object"));
      return;
    }
    if (next.empty()) {
      error = garbled(request.operation, false);
      return;
    }
    auto& object = event.at("object");
    if (type == "ADDED") {
      visit(Change::Added, std::move(object));
    } else if (type == "MODIFIED") {
      visit(Change::Modified, std::move(object));
    } else if (type == "DELETED") {
      visit(Change::Deleted, std::move(object));
    }
    version = std::move(next);
  }
};

std::string onlyMetadata(std::string_view kind) {
  return fmt::format("application/json;as={};g=meta.k8s.io;v=v1", kind);
}

}  // namespace

std::string pathOf(const Type& type, const Key& key) {
  auto path = rootOf(type.apiVersion);
  if (type.namespaced && !key.namespace_.empty())
    path += "/namespaces/" + percentEncode(key.namespace_);
  path += '/' + type.plural;
  return key.name.empty() ? path : path + '/' + percentEncode(key.name);
}

HttpRequest Client::requestFor(const Call& call) const {
  const auto& endpoint = cluster_.endpoint();
  HttpRequest request{.method = call.method,
                      .url = endpoint.server + call.path,
                      .headers = {{"Accept", call.accept}},
                      .mutating = call.method != "GET" && !call.path.ends_with(kDryRun),
                      .operation = call.action,
                      .direct = endpoint.direct,
                      .caPem = endpoint.caPem};
  if (!call.body.is_null()) {
    request.body = serialize(call.body);
    request.headers["Content-Type"] = call.contentType;
  }
  return request;
}

Result<HttpResponse> Client::exchange(HttpRequest& request) const {
  const auto sendAs = [&](const Credential& credential) {
    if (!credential.token.empty()) request.headers["Authorization"] = "Bearer " + credential.token;
    request.certPem = credential.certPem;
    request.keyPem = credential.keyPem;
    return host_.send(request);
  };
  const auto credential = BIVY_TRY(cluster_.credential(host_));
  auto response = BIVY_TRY(sendAs(credential));
  if (response.status == 401) {
    cluster_.forget(credential);
    const auto renewed = BIVY_TRY(cluster_.credential(host_));
    if (renewed.token != credential.token || renewed.certPem != credential.certPem) {
      response = BIVY_TRY(sendAs(renewed));
    }
  }
  if (response.status / 100 == 2) return response;
  return Failure(errorOf(request, std::move(response)));
}

Result<Json> Client::send(const Call& call) const {
  auto request = requestFor(call);
  for (int tries = 1;; ++tries) {
    auto reply = exchange(request).and_then(
        [&](const HttpResponse& response) { return objectIn(request, response); });
    if (reply || request.mutating || tries == kReadTries) return reply;
    const auto& error = reply.error();
    const bool lasting = error.code == kNotServed || error.code == kExpired;
    if (!error.retryable() || error.retryAfter || lasting) return reply;
    host_.pause(kFirstBackoff * tries);
    if (host_.cancelled()) return reply;
  }
}

Result<std::optional<Type>> Client::discover(const std::string& apiVersion,
                                             const std::string& kind) const {
  const auto action = "discover " + apiVersion;
  const auto served = send({.path = rootOf(apiVersion), .action = action});
  if (!served) {
    if (served.error().code != kNotServed) return Failure(served.error());
    // Anything can answer 404. The list of groups is the API server's own word.
    const auto groups = BIVY_TRY(send({.path = "/apis", .action = action}));
    if (textAt(groups, "/kind") != "APIGroupList") return Failure(garbled(action, false));
    for (const auto& group : itemsAt(groups, "/groups")) {
      for (const auto& version : itemsAt(group, "/versions")) {
        if (textAt(version, "/groupVersion") == apiVersion) return Failure(served.error());
      }
    }
    return std::nullopt;
  }
  if (textAt(*served, "/kind") != "APIResourceList") return Failure(garbled(action, false));
  for (const auto& resource : itemsAt(*served, "/resources")) {
    auto plural = textAt(resource, "/name");
    if (textAt(resource, "/kind") != kind || plural.find('/') != std::string::npos) continue;
    return Type{apiVersion, kind, std::move(plural), valueAt(resource, "/namespaced") == true};
  }
  return std::nullopt;
}

Result<std::optional<Json>> Client::find(const Type& type, const Key& key) const {
  auto path = BIVY_TRY(objectPath(type, key));
  auto object = send({.path = std::move(path), .action = actionOn("get", type, key)});
  if (object) return std::optional<Json>(std::in_place, *std::move(object));
  if (object.error().code == kNotFound) return std::optional<Json>();
  return Failure(std::move(object).error());
}

Result<std::vector<Json>> Client::list(const Type& type, const Query& query) const {
  std::vector<Json> all;
  BIVY_TRY(forEach(type, query, [&](Json object) { all.push_back(std::move(object)); }));
  return all;
}

Result<std::string> Client::forEach(const Type& type, const Query& query,
                                    const std::function<void(Json)>& visit) const {
  const auto first = queryPath(type, query, fmt::format("limit={}", kPageSize));
  Call call{.path = first, .action = "list " + type.plural};
  if (query.metadataOnly) call.accept = onlyMetadata("PartialObjectMetadataList");
  while (true) {
    auto page = BIVY_TRY(send(call));
    auto* items = page.get_object().if_contains("items");
    if (items == nullptr) return Failure(garbled(call.action, false));
    if (items->is_array()) {
      for (auto& item : items->get_array()) visit(typed(type, std::move(item)));
    }
    const auto next = textAt(page, "/metadata/continue");
    if (next.empty()) return textAt(page, "/metadata/resourceVersion");
    auto path = first + "&continue=" + percentEncode(next);
    if (path == call.path) return Failure(garbled(call.action, false));
    call.path = std::move(path);
  }
}

Result<> Client::watch(const Type& type, const Query& query, std::string& version,
                       Duration duration, const std::function<void(Change, Json)>& visit) const {
  const auto options = fmt::format(
      "watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
      std::chrono::ceil<std::chrono::seconds>(duration).count(), percentEncode(version));
  Call call{.path = queryPath(type, query, options), .action = "watch " + type.plural};
  if (query.metadataOnly) call.accept = onlyMetadata("PartialObjectMetadata");
  auto request = requestFor(call);
  EventReader reader{request, version, visit};
  request.timeout += duration;
  request.stream = [&](std::string_view piece) { return reader.feed(piece); };

  const auto response = exchange(request);
  if (response) reader.feed(response->body);
  if (reader.error) return Failure(*reader.error);
  if (!response && !host_.cancelled()) return Failure(response.error());
  return {};
}

Result<Json> Client::write(std::string_view verb, const Type& type, const Key& key, Section section,
                           Call call) const {
  const auto path = BIVY_TRY(objectPath(type, key));
  call.path =
      fmt::format("{}{}?fieldManager={}{}", path, section == Section::Status ? "/status" : "",
                  percentEncode(manager_), call.path);
  call.action = actionOn(verb, type, key);
  return send(call);
}

Result<Json> Client::create(const Type& type, Json object) const {
  const auto key = metadataOf(object).key();
  return send({.method = "POST",
               .path = pathOf(type, {key.namespace_}) + "?fieldManager=" + percentEncode(manager_),
               .body = typed(type, std::move(object)),
               .action = actionOn("create", type, key)});
}

Result<Json> Client::update(const Type& type, Json object, Section section) const {
  const auto metadata = metadataOf(object);
  if (metadata.resourceVersion.empty()) {
    // The server would overwrite whatever is there.
    return refuse(ErrorClass::Invalid, "{}: it has no resourceVersion",
                  actionOn("update", type, metadata.key()));
  }
  return write("update", type, metadata.key(), section,
               {.method = "PUT", .body = typed(type, std::move(object))});
}

Result<Json> Client::apply(const Type& type, Json object, bool force, Section section) const {
  const auto key = metadataOf(object).key();
  return write("apply", type, key, section,
               {.method = "PATCH",
                .path = force ? "&force=true" : "",
                .body = typed(type, std::move(object)),
                .contentType = "application/apply-patch+yaml"});
}

Result<Json> Client::patch(const Type& type, const Key& key, Json changes, Section section) const {
  const auto* form =
      changes.is_array() ? "application/json-patch+json" : "application/merge-patch+json";
  return write("patch", type, key, section,
               {.method = "PATCH", .body = std::move(changes), .contentType = form});
}

Result<bool> Client::remove(const Type& type, const Key& key, const Deletion& deletion) const {
  JsonObject preconditions;
  if (!deletion.uid.empty()) preconditions["uid"] = deletion.uid;
  if (!deletion.resourceVersion.empty())
    preconditions["resourceVersion"] = deletion.resourceVersion;
  Json options{{"propagationPolicy", enumName(deletion.propagation)},
               {"preconditions", preconditions},
               {"gracePeriodSeconds", toJson(deletion.gracePeriodSeconds)}};
  auto path = BIVY_TRY(objectPath(type, key));
  const auto reply = send({.method = "DELETE",
                           .path = std::move(path),
                           .body = std::move(options),
                           .action = actionOn("delete", type, key)});
  if (!reply && reply.error().code != kNotFound) return Failure(reply.error());
  return reply.has_value();
}

}  // namespace bivy::kube
