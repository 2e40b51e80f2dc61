#include <bivy/openstack/settings.hpp>

#include "sdk/clients/openstack/src/sources.hpp"

#include <bivy/yaml.hpp>

#include <boost/algorithm/string/replace.hpp>

#include <algorithm>
#include <cstdlib>

namespace bivy::openstack {
namespace {

bool isUrl(const std::string& key) {
  return key == "auth_url" || key.ends_with("_endpoint") || key.ends_with("_endpoint_override");
}

bool isFile(const std::string& key) { return key == "cacert" || key == "cert" || key == "key"; }

}  // namespace

Result<Settings> Settings::load(const std::string& cloud, const std::string& region) {
  auto variables = readVariables();
  Settings settings;
  settings.cloud_ = cloud.empty() ? valueOf(variables, "cloud") : cloud;
  if (!settings.cloud_.empty()) {
    settings.values_ = BIVY_TRY(readCloud(settings.cloud_, region, variables));
  } else if (variables.contains("auth_url")) {
    settings.values_ = std::move(variables);
    if (!region.empty()) settings.values_["region_name"] = region;
  } else {
    return noCredentials(
        "no OpenStack cloud is selected; set `cloud` in the config, or OS_CLOUD, or OS_AUTH_URL "
        "and the other variables of an openrc file");
  }
  BIVY_TRY(settings.required("auth_url"));
  // As in Python's requests, `verify` may name the certificate authority.
  const auto verify = settings["verify"];
  if (settings["cacert"].empty() && verify.find_first_of("/.") != std::string::npos) {
    settings.values_["cacert"] = verify;
  }
  BIVY_TRY(settings.expandValues());
  return settings;
}

/// Fills in `{region_name}` and the like in URLs and paths, and `~` in paths.
Result<> Settings::expandValues() {
  auto fillers = values_;
  for (const char* key : kSecretSettings) fillers.erase(key);
  const char* home = std::getenv("HOME");
  for (auto& [key, value] : values_) {
    if (!isUrl(key) && !isFile(key)) continue;
    for (const auto& [name, filler] : fillers) {
      if (!filler.empty()) boost::replace_all(value, '{' + name + '}', filler);
    }
    if (isFile(key) && value.starts_with("~/") && home != nullptr) value.replace(0, 1, home);
  }
  const auto url = (*this)["auth_url"];
  if (url.find("{region_name}") != std::string::npos) {
    return unusable(
        "auth_url has {region_name}, but no region is chosen; set `region` in the config, or "
        "region_name");
  }
  if (url.find('{') != std::string::npos) {
    return unusable("auth_url has a {placeholder} that names no setting; write its value there");
  }
  return {};
}

bool Settings::insecure() const {
  return !asFlag((*this)["verify"]).value_or(true) || asFlag((*this)["insecure"]).value_or(false);
}

Failure Settings::unusable(std::string_view fault) const {
  return cloud_.empty() ? badCredentials("in the OS_* variables, {}", fault)
                        : badCredentials("in the cloud \"{}\", {}", cloud_, fault);
}

Result<std::string> Settings::required(const std::string& key) const {
  auto value = (*this)[key];
  if (value.empty()) return unusable(key + " is not set");
  return value;
}

/// Returns Keystone's reference to a `user` or `project`: by id, or by name within a domain.
Result<JsonObject> Settings::named(const std::string& what) const {
  const auto& self = *this;
  if (!self[what + "_id"].empty()) return JsonObject{{"id", self[what + "_id"]}};
  const auto name = BIVY_TRY(required(what == "user" ? "username" : "project_name"));
  for (const auto& prefix : {what + "_domain_", std::string("domain_")}) {
    for (const char* by : {"id", "name"}) {
      if (self[prefix + by].empty()) continue;
      return JsonObject{{"name", name}, {"domain", JsonObject{{by, self[prefix + by]}}}};
    }
  }
  const auto fallback = self["default_domain"].empty() ? "default" : self["default_domain"];
  return JsonObject{{"name", name}, {"domain", JsonObject{{"id", fallback}}}};
}

Result<JsonObject> Settings::loginRequest() const {
  const auto& self = *this;
  auto method = self["auth_type"];
  if (method.starts_with("v3")) method.erase(0, 2);
  if (method.empty()) {
    method = !self["application_credential_secret"].empty()       ? "applicationcredential"
             : self["password"].empty() && !self["token"].empty() ? "token"
                                                                  : "password";
  }

  JsonObject proof;
  if (method == "password") {
    auto user = BIVY_TRY(named("user"));
    user["password"] = BIVY_TRY(required("password"));
    proof["user"] = std::move(user);
  } else if (method == "token") {
    proof["id"] = BIVY_TRY(required("token"));
    if (self["project_id"].empty() && self["project_name"].empty()) return JsonObject{};
  } else if (method == "applicationcredential") {
    method = "application_credential";
    proof["secret"] = BIVY_TRY(required("application_credential_secret"));
    if (self["application_credential_id"].empty()) {
      proof["name"] = BIVY_TRY(required("application_credential_name"));
      proof["user"] = BIVY_TRY(named("user"));
    } else {
      proof["id"] = self["application_credential_id"];
    }
  } else {
    return unusable(fmt::format(
        "auth_type is {}, which bivy cannot use; make an application credential, or get a token "
        "from `openstack token issue`",
        self["auth_type"]));
  }

  JsonObject auth{{"identity", JsonObject{{"methods", JsonArray{Json(method)}}, {method, proof}}}};
  // An application credential brings its project, and Keystone refuses to be told one.
  if (method != "application_credential") {
    auth["scope"].emplace_object()["project"] = BIVY_TRY(named("project"));
  }
  return JsonObject{{"auth", std::move(auth)}};
}

std::string Settings::redact(std::string text) const {
  for (const char* key : kSecretSettings) text = without(std::move(text), (*this)[key]);
  return text;
}

std::string without(std::string text, const std::string& secret) {
  if (secret.empty()) return text;
  std::string masked;
  for (auto at = text.find(secret); at != std::string::npos; at = text.find(secret)) {
    masked += text.substr(0, at) + "[redacted]";
    text.erase(0, at + secret.size());
  }
  return masked + text;
}

}  // namespace bivy::openstack
