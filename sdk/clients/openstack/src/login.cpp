#include <bivy/openstack/login.hpp>

#include <bivy/encoding.hpp>
#include <bivy/openstack/reply.hpp>
#include <bivy/yaml.hpp>

#include <boost/algorithm/string/replace.hpp>

namespace bivy::openstack {
namespace {

std::string versioned(std::string url, const Service& service) {
  while (url.ends_with('/')) url.pop_back();
  const auto path = url.find('/', url.find("//") + 2);
  const auto isVersion = [&](std::size_t at) {
    return std::isdigit(static_cast<unsigned char>(url[at + 2])) != 0;
  };
  auto last = std::string::npos;
  for (auto at = url.find("/v", path); at != std::string::npos; at = url.find("/v", at + 1)) {
    if (isVersion(at)) last = at;
  }
  if (last == std::string::npos) return url.append(service.versionPath);
  // An entry may date from an older API, whose successor is served beside it.
  const auto end = std::min(url.find_first_not_of("0123456789.", last + 2), url.size());
  const bool isOlder = url[last + 2] < service.versionPath[2];
  if (isOlder && (end == url.size() || url[end] == '/')) {
    url.replace(last, end - last, service.versionPath);
  }
  return url;
}

std::vector<std::string_view> typesOf(const Service& service) {
  std::vector types{service.type};
  std::ranges::remove_copy(service.aliases, std::back_inserter(types), std::string_view());
  return types;
}

std::string settingName(std::string_view prefix, std::string_view suffix) {
  auto name = fmt::format("{}_{}", prefix, suffix);
  std::ranges::replace(name, '-', '_');
  return name;
}

/// Returns a setting such as `volume_endpoint_override`, under any of the service's types.
std::string settingOf(const Settings& settings, const Service& service, std::string_view suffix) {
  for (const auto type : typesOf(service)) {
    if (auto value = settings[settingName(type, suffix)]; !value.empty()) return value;
  }
  return {};
}

std::vector<Endpoint> catalogOf(const Object& token) {
  std::vector<Endpoint> catalog;
  for (const auto& service : token.children("catalog")) {
    for (const auto& each : service.children("endpoints")) {
      catalog.push_back({service.text("type"),
                         each.text(each.has("region_id") ? "region_id" : "region"),
                         each.text("interface"), each.text("url")});
    }
  }
  return catalog;
}

Result<Reply> askKeystone(Host& host, const Settings& settings) {
  auto request = requestTo(versioned(settings["auth_url"], kIdentity) + "/auth/tokens", settings);
  request.operation = "identity: log in";
  request.mutating = false;
  if (const auto body = BIVY_TRY(settings.loginRequest()); body.empty()) {
    request.headers["X-Auth-Token"] = request.headers["X-Subject-Token"] = settings["token"];
  } else {
    request.method = "POST";
    request.headers["Content-Type"] = "application/json";
    request.body = serialize(body);
  }
  auto reply = exchange(host, request, "token");
  if (reply || reply.error().retryable()) return reply;
  auto& error = reply.error();
  error.message = settings.redact(std::move(error.message));
  error.class_ = ErrorClass::Denied;
  error.code = kBadCredentials;
  return reply;
}

Login::TokenResult logIn(Host& host, Settings settings) {
  const auto asked = host.now();
  const auto reply = BIVY_TRY(askKeystone(host, settings));
  const auto body = reply.document.child("token");
  // Keystone's clock may differ from ours, so only the difference of its two times is used.
  const auto issued = parseTime(body.text("issued_at"));
  const auto expires = parseTime(body.text("expires_at"));
  const Duration lifetime = issued && expires ? *expires - *issued : 1h;
  Token token{.settings = std::move(settings),
              .secret = valueOf(reply.headers, "x-subject-token"),
              .project = body.child("project").id(),
              .user = body.child("user").id(),
              .catalog = catalogOf(body),
              .renewAt = asked + lifetime * 3 / 4,
              .clockOffset = parseHttpDate(valueOf(reply.headers, "date")).value_or(asked) - asked};
  for (const auto& role : body.children("roles")) token.roles.push_back(role.text("name"));
  if (token.secret.empty() || token.project.empty() || token.user.empty()) {
    return badCredentials("the login gave no token for a project; set project_name or project_id");
  }
  return std::make_shared<const Token>(std::move(token));
}

/// Returns the regions that have a network service, which every resource needs.
std::set<std::string> regionsOf(const Token& token) {
  std::set<std::string> regions;
  for (const auto& endpoint : token.catalog) {
    if (endpoint.type == kNetwork.type) regions.insert(endpoint.region);
  }
  return regions;
}

/// Returns `wanted`, or if that is empty the only region.
Result<std::string> chooseRegion(const Token& token, const std::string& wanted) {
  const auto regions = regionsOf(token);
  if (regions.contains(wanted)) return wanted;
  if (wanted.empty() && regions.size() == 1) return *regions.begin();
  if (regions.empty()) return refuse(ErrorClass::Invalid, "the catalog has no network service");
  return invalidField("region", fmt::format("{}; set it to one of: {}",
                                            wanted.empty() ? "the cloud has several regions"
                                                           : "the cloud has no region " + wanted,
                                            fmt::join(regions, ", ")));
}

bool leadsTo(const Token& token, const Scope& scope) {
  return token.project == valueOf(scope.identity, "project") &&
         token.user == valueOf(scope.identity, "user");
}

}  // namespace

std::string switchOf(const Service& service) { return settingName("has", service.type); }

HttpRequest requestTo(std::string url, const Settings& settings) {
  return {.url = std::move(url),
          .headers = {{"Accept", "application/json"}},
          // A busy Neutron takes over half a minute, and giving up on a create costs a settle.
          .timeout = 90s,
          .caFile = settings.insecure() ? "" : settings["cacert"],
          .certFile = settings["cert"],
          .keyFile = settings["key"],
          .insecure = settings.insecure()};
}

Result<std::optional<std::string>> Token::urlOf(const Service& service,
                                                const std::string& region) const {
  if (!asFlag(settings[switchOf(service)]).value_or(true)) return std::nullopt;
  for (const char* suffix : {"endpoint_override", "endpoint"}) {
    auto url = settingOf(settings, service, suffix);
    boost::replace_all(url, "%(project_id)s", project);
    if (!url.empty()) return versioned(std::move(url), service);
  }

  auto interface = settingOf(settings, service, "interface");
  if (interface.empty()) interface = settings["interface"];
  if (interface.empty()) interface = "public";
  if (interface.ends_with("URL")) interface.resize(interface.size() - 3);
  bool inRegion = false;
  for (const auto type : typesOf(service)) {
    for (const auto& endpoint : catalog) {
      if (endpoint.type != type || endpoint.region != region) continue;
      if (endpoint.interface == interface) return versioned(endpoint.url, service);
      inRegion = true;
    }
  }
  if (!inRegion) return std::nullopt;
  return refuse(ErrorClass::Fatal, "the {} service has no {} endpoint; set another `interface`",
                service.type, interface);
}

Login::Cloud& Login::cloudOf(const Scope& scope) { return clouds_[scope.access]; }

Result<Settings> Login::settingsFor(Host& host, const StringMap& access) {
  auto settings = BIVY_TRY(Settings::load(valueOf(access, "cloud"), valueOf(access, "region")));
  if (settings.insecure() && warnedOf_.insert(settings.cloud()).second) {
    host.log(LogLevel::Warning, fmt::format("OpenStack's {}; {}", kInsecureRisk, kInsecureAdvice));
  }
  return settings;
}

Login::TokenResult Login::logInTo(Host& host, const Scope& scope) {
  auto settings = BIVY_TRY(settingsFor(host, scope.access));
  auto token = BIVY_TRY(logIn(host, std::move(settings)));
  if (leadsTo(*token, scope)) return token;
  return Failure(Error{ErrorClass::Denied,
                       fmt::format("the credentials lead to project {} as user {}; use some for "
                                   "project {} and user {}",
                                   token->project, token->user, valueOf(scope.identity, "project"),
                                   valueOf(scope.identity, "user")),
                       true, kWrongScope});
}

Result<Scope> Login::scope(Host& host, const StringMap& access) {
  std::unique_lock lock(mutex_);
  auto settings = BIVY_TRY(settingsFor(host, access));
  lock.unlock();
  const auto wanted = settings["region_name"];
  const auto token = BIVY_TRY(logIn(host, std::move(settings)));
  const auto region = BIVY_TRY(chooseRegion(*token, wanted));
  const auto& cloud = token->settings.cloud();
  Scope scope{.identity = {{"project", token->project}, {"user", token->user}, {"region", region}}};
  if (!region.empty()) scope.access["region"] = region;
  if (!cloud.empty()) scope.access["cloud"] = cloud;

  lock.lock();
  cloudOf(scope) = {token};
  return scope;
}

Result<std::vector<Scope>> Login::scopesOfAllRegions(Host& host, StringMap access) {
  std::unique_lock lock(mutex_);
  auto settings = BIVY_TRY(settingsFor(host, access));
  lock.unlock();
  const auto token = BIVY_TRY(logIn(host, std::move(settings)));
  auto regions = regionsOf(*token);
  // With no region, `scope` says what is wrong.
  if (regions.empty()) regions.emplace();
  std::vector<Scope> scopes;
  for (const auto& region : regions) {
    access["region"] = region;
    scopes.push_back(BIVY_TRY(scope(host, access)));
  }
  return scopes;
}

Login::TokenResult Login::tokenFor(Host& host, const Scope& scope) {
  const std::scoped_lock lock(mutex_);
  auto& cloud = cloudOf(scope);
  if (!cloud.token || host.now() >= cloud.token->renewAt || !leadsTo(*cloud.token, scope)) {
    cloud = {BIVY_TRY(logInTo(host, scope))};
  }
  return cloud.token;
}

Login::TokenResult Login::renew(Host& host, const Scope& scope, const Token& stale,
                                const std::string& operation, Error refusal) {
  const std::scoped_lock lock(mutex_);
  auto& cloud = cloudOf(scope);
  const bool renewedMeanwhile = cloud.token.get() != &stale && leadsTo(*cloud.token, scope);
  if (!renewedMeanwhile) {
    if (cloud.renewedFor.contains(operation)) return Failure(std::move(refusal));
    cloud.token = BIVY_TRY(logInTo(host, scope));
  }
  cloud.renewedFor.insert(operation);
  return cloud.token;
}

void Login::accepted(const Scope& scope, const std::string& operation) {
  const std::scoped_lock lock(mutex_);
  cloudOf(scope).renewedFor.erase(operation);
}

}  // namespace bivy::openstack
