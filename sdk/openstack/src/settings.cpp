#include <bivy/openstack/settings.hpp>

#include <bivy/openstack/reply.hpp>
#include <bivy/yaml.hpp>

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

namespace bivy::openstack {
namespace {

namespace fs = std::filesystem;

constexpr std::array kSecrets{"password", "token", "application_credential_secret"};

/// Older names of settings, and the ones that replaced them.
constexpr std::array<std::pair<const char*, const char*>, 4> kAliases{
    {{"tenant_id", "project_id"},
     {"tenant_name", "project_name"},
     {"endpoint_type", "interface"},
     {"auth_token", "token"}}};

Failure badCredentials(std::string message) {
  return Failure(Error{ErrorClass::Denied, std::move(message), true, kBadCredentials});
}

/// `OS_AUTH_URL` is there as `auth_url`.
StringMap variables() {
  StringMap values;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const auto equals = text.find('=');
    if (!text.starts_with("OS_") || equals == std::string::npos || equals + 1 == text.size()) {
      continue;
    }
    values[lowerCase(text.substr(3, equals - 3))] = text.substr(equals + 1);
  }
  return values;
}

/// The first `stem`.yaml in the places where the openstack command looks; empty if there is none.
fs::path findFile(const std::string& stem) {
  std::vector<fs::path> folders{"."};
  if (const char* config = std::getenv("XDG_CONFIG_HOME")) {
    folders.push_back(fs::path(config) / "openstack");
  }
  if (const char* home = std::getenv("HOME")) {
    folders.push_back(fs::path(home) / ".config/openstack");
  }
  folders.emplace_back("/etc/openstack");
  for (const auto& folder : folders) {
    for (const char* extension : {".yaml", ".yml", ".json"}) {
      std::error_code unreadable;
      if (auto file = folder / (stem + extension); fs::exists(file, unreadable)) return file;
    }
  }
  return {};
}

void flatten(const JsonObject& entry, StringMap& values) {
  for (const auto& [key, value] : entry) {
    std::string name(key);
    std::ranges::replace(name, '-', '_');
    if (name == "auth" && value.is_object()) {
      flatten(value.get_object(), values);
    } else if (name == "regions" && value.is_array() && !value.get_array().empty()) {
      const auto& first = value.get_array().front();
      values.emplace("region_name", first.is_object() ? Object(first).text("name") : textOf(first));
    } else if (auto text = textOf(value); !text.empty()) {
      values[name] = std::move(text);
    }
  }
}

/// Lays the entry `cloud` of a file, if it has one, over `values`.
Result<> readEntry(const fs::path& file, const std::string& cloud, StringMap& values) {
  if (file.empty()) return {};
  const auto document = readLoginFile(file);
  if (!document) return badCredentials(document.error().message);
  flatten(Object(document->root).child("clouds").child(cloud).members(), values);
  return {};
}

Result<StringMap> readFiles(const std::string& cloud, const StringMap& environment) {
  const auto fileFor = [&](const std::string& stem, const std::string& variable) {
    return environment.contains(variable) ? fs::path(environment.at(variable)) : findFile(stem);
  };
  const auto clouds = fileFor("clouds", "client_config_file");
  StringMap values;
  BIVY_TRY(readEntry(clouds, cloud, values));
  BIVY_TRY(readEntry(fileFor("secure", "client_secure_file"), cloud, values));
  if (values.empty()) {
    return badCredentials(
        clouds.empty()
            ? fmt::format("there is no clouds.yaml to find the cloud \"{}\" in; put one in "
                          "~/.config/openstack, or name it in OS_CLIENT_CONFIG_FILE",
                          cloud)
            : fmt::format("{} has no cloud \"{}\"", clouds.string(), cloud));
  }
  // The variables were meant for the cloud that they select, and go to no other.
  if (cloud == valueOf(environment, "cloud")) {
    for (const char* key : kSecrets) values.emplace(key, valueOf(environment, key));
    for (const char* key : {"region_name", "cacert"})
      values.emplace(key, valueOf(environment, key));
  }
  return values;
}

}  // namespace

Result<Settings> Settings::load(const std::string& cloud) {
  auto environment = variables();
  Settings settings;
  settings.cloud_ = cloud.empty() ? valueOf(environment, "cloud") : cloud;
  if (settings.cloud_.empty() && !environment.contains("auth_url")) {
    return badCredentials(
        "no OpenStack cloud is selected; set `cloud` in the config, or OS_CLOUD, or OS_AUTH_URL "
        "and "
        "the other variables of an openrc file");
  }
  settings.values_ = settings.cloud_.empty() ? std::move(environment)
                                             : BIVY_TRY(readFiles(settings.cloud_, environment));
  for (const auto& [old, current] : kAliases) {
    if (settings[current].empty()) settings.values_[current] = settings[old];
  }
  BIVY_TRY(settings.required("auth_url"));
  if (!asFlag(settings["verify"]).value_or(true) || asFlag(settings["insecure"]).value_or(false)) {
    return settings.unusable(
        "certificates are not to be verified, but bivy always does; remove `verify: false` or "
        "`insecure`, and name the cloud's certificate authority in `cacert` (OS_CACERT)");
  }
  return settings;
}

Failure Settings::unusable(std::string_view fault) const {
  return badCredentials(cloud_.empty() ? fmt::format("in the OS_* variables, {}", fault)
                                       : fmt::format("in the cloud \"{}\", {}", cloud_, fault));
}

Result<std::string> Settings::required(const std::string& key) const {
  auto value = (*this)[key];
  if (value.empty()) return unusable(key + " is not set");
  return value;
}

/// A `user` or `project`: by id, or by name within a domain.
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
  for (const char* key : kSecrets) text = without(std::move(text), (*this)[key]);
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
