#include "agents/kube/controller/credentials.hpp"

#include "core/host/log.hpp"
#include "core/host/plugin.hpp"
#include "core/manifest/names.hpp"
#include "core/model/text.hpp"

#include <filesystem>

namespace bivy::pods {
namespace {

// The copy's keys are `env.NAME` and `file.INDEX.NAME`. An annotation lists the mount paths.
constexpr std::string_view kVariableKey = "env.";
constexpr const char* kMountsAnnotation = "bivy.dev/mounts";

std::string fileKey(std::size_t index) { return fmt::format("file.{}.", index); }

/// Other variables, such as LD_PRELOAD, could make the operator's image run a tenant's code.
bool isCredential(const Settings& settings, std::string_view variable) {
  const auto begins = [&](std::string_view prefix) { return variable.starts_with(prefix); };
  return std::ranges::any_of(std::array{"KUBECONFIG", "SSL_CERT_FILE"}, begins) ||
         std::ranges::any_of(settings.credentialVariables, begins);
}

std::string asDirectory(const std::string& path) {
  return (std::filesystem::path(path) / "").lexically_normal();
}

/// Files in a reserved directory could be loaded as code, name code to load, or hide what the agent
/// needs.
bool isReserved(const Settings& settings, const std::string& mountPath) {
  constexpr std::array kReserved{"/bin/",
                                 "/dev/",
                                 "/etc/",
                                 "/lib",
                                 "/proc/",
                                 "/sbin/",
                                 "/sys/",
                                 "/tmp/.",
                                 "/usr/",
                                 "/run/secrets/kubernetes.io/",
                                 "/var/run/secrets/kubernetes.io/"};
  const auto path = asDirectory(mountPath);
  const auto within = [&](std::string_view place) { return path.starts_with(place); };
  const auto overlaps = [&](std::string_view place) {
    return within(place) || place.starts_with(path);
  };
  if (std::ranges::any_of(settings.credentialDirectories, within, asDirectory)) return false;
  return !within("/") || within("//") || std::ranges::any_of(kReserved, overlaps);
}

/// A reserved key could put an agent into a queue, loosen its sandbox, or disguise it.
bool isReservedKey(std::string_view key) {
  const auto slash = key.find('/');
  if (slash == std::string_view::npos) return key == "job-name" || key == "controller-uid";
  const auto domain = fmt::format(".{}", key.substr(0, slash));
  if (domain == ".app.kubernetes.io") return key == kManagedByLabel;
  return std::ranges::any_of(std::array{".bivy.dev", ".kubernetes.io", ".k8s.io", ".x-k8s.io"},
                             [&](const char* suffix) { return domain.ends_with(suffix); });
}

Result<> checkMetadata(std::string_view field, const StringMap& entries, bool areLabels) {
  for (const auto& [key, value] : entries) {
    if (const auto valid = areLabels ? checkLabel(key, value) : checkKey(key); !valid) {
      return refuse(ErrorClass::Invalid, "spec.agent.{}: {}", field, valid.error().message);
    }
    if (!isReservedKey(key)) continue;
    return refuse(ErrorClass::Invalid,
                  "spec.agent.{}: \"{}\" is kept for bivy, Kubernetes and the chart; remove it",
                  field, key);
  }
  return {};
}

JsonObject dataOf(const Json& secret) { return readAt<JsonObject>(secret, "/data"); }

void mount(PodCredentials& credentials, JsonObject secret, const std::string& path) {
  const auto name = fmt::format("credentials-{}", credentials.volumes.size());
  credentials.volumes.push_back(JsonObject{{"name", name}, {"secret", std::move(secret)}});
  credentials.volumeMounts.push_back(
      JsonObject{{"name", name}, {"mountPath", path}, {"readOnly", true}});
}

}  // namespace

void addProviderDeclarations(Settings& settings, Catalog& catalog) {
  const auto add = [&](const Description& provider) {
    std::ranges::copy(provider.credentialVariables.value(),
                      std::back_inserter(settings.credentialVariables));
    std::ranges::copy(provider.credentialDirectories.value(),
                      std::back_inserter(settings.credentialDirectories));
    settings.confinedEnvironment.merge(StringMap(provider.confinedEnvironment.value()));
  };
  // An agent's image may have a provider that this one lacks, which counts as declaring nothing.
  add(withDefaults({}));
  for (const auto& name : keysOf(catalog.files())) {
    if (const auto provider = catalog.find(name)) {
      add((*provider)->description());
    } else {
      log(LogLevel::Warning, provider.error().text());
    }
  }
}

Result<> checkAgent(const Settings& settings, const ResourceObject& resource) {
  const auto& agent = resource.agent;
  for (const auto& file : agent.files) {
    if (!isReserved(settings, file.mountPath)) continue;
    return refuse(ErrorClass::Invalid,
                  "spec.agent.files: \"{}\" is kept for the agent's own files; choose an absolute "
                  "path such as /credentials",
                  file.mountPath);
  }
  BIVY_TRY(checkMetadata("labels", agent.labels, true));
  BIVY_TRY(checkMetadata("annotations", agent.annotations, false));
  if (resource.metadata.namespace_ != settings.home) return {};

  const auto isOurs = [](const std::string& name) {
    return name.starts_with(kCopyPrefix) || name.starts_with(kRecordPrefix);
  };
  const auto chosen = [](const std::string& value, const std::string& usual) {
    return !value.empty() && value != usual;
  };
  if (chosen(agent.image, settings.image) ||
      chosen(agent.serviceAccountName, settings.serviceAccount) || !agent.labels.empty() ||
      !agent.annotations.empty() || std::ranges::any_of(agent.credentialSecrets(), isOurs)) {
    return refuse(ErrorClass::Invalid,
                  "spec.agent: in the controller's namespace an agent cannot choose its image, "
                  "service account, labels or annotations, or use the controller's Secrets; use "
                  "another namespace");
  }
  return {};
}

Result<Credentials> syncCredentials(const kube::Client& client, const Settings& settings,
                                    const ResourceObject& resource) {
  const auto& agent = resource.agent;
  if (const auto allowed = checkAgent(settings, resource); !allowed) {
    return Credentials{.unusable = allowed.error()};
  }
  std::map<std::string, Json> originals;
  std::vector<std::string> versions;
  for (const auto& name : agent.credentialSecrets()) {
    auto secret = BIVY_TRY(client.find(kube::kSecrets, {resource.metadata.namespace_, name}));
    if (!secret) {
      return Credentials{.unusable = Error{ErrorClass::Transient,
                                           fmt::format("the Secret \"{}\" does not exist", name)}};
    }
    versions.push_back(kube::textAt(*secret, "/metadata/resourceVersion"));
    originals[name] = std::move(*secret);
  }

  JsonObject data;
  const auto addVariable = [&](std::string_view name, const Json& value) {
    if (isCredential(settings, name)) data[fmt::format("{}{}", kVariableKey, name)] = value;
  };
  for (const auto& source : agent.envFrom) {
    for (const auto& [name, value] : dataOf(originals[source.secretRef.name])) {
      addVariable(name, value);
    }
  }
  for (const auto& [name, value] : agent.env) addVariable(name, Json(kube::encodeBase64(value)));
  std::vector<std::string> mounts;
  for (const auto& file : agent.files) {
    for (const auto& [name, value] : dataOf(originals[file.secretName])) {
      data[fileKey(mounts.size()).append(name)] = value;
    }
    mounts.push_back(file.mountPath);
  }

  auto metadata = resource.childMetadata(copyKeyOf(settings, resource.uid));
  const auto& mountsText = metadata.annotations[kMountsAnnotation] = serialize(toJson(mounts));
  const auto copy = BIVY_TRY(client.find(kube::kSecrets, metadata.key()));
  const auto stored = copy ? kube::metadataOf(*copy) : kube::Metadata{};
  if (!copy || dataOf(*copy) != data || stored.annotation(kMountsAnnotation) != mountsText) {
    metadata.resourceVersion = stored.resourceVersion;
    BIVY_TRY(save(client, kube::kSecrets, metadata, {{"data", std::move(data)}}));
  }
  return Credentials{digestOf(toJson(versions))};
}

PodCredentials credentialsFromOriginals(const AgentSpec& agent) {
  PodCredentials credentials{toJson(agent.env).as_array(), toJson(agent.envFrom).as_array()};
  for (const auto& file : agent.files) {
    mount(credentials, {{"secretName", file.secretName}}, file.mountPath);
  }
  return credentials;
}

Result<PodCredentials> credentialsFromCopy(const kube::Client& client, const Settings& settings,
                                           const std::string& uid) {
  const auto key = copyKeyOf(settings, uid);
  const auto copy = BIVY_TRY(client.find(kube::kSecrets, key));
  if (!copy) {
    return refuse(ErrorClass::Fatal,
                  "its credentials have gone, and so has their copy, the Secret {}", key.text());
  }
  const auto keys = keysOf(dataOf(*copy));
  PodCredentials credentials;
  // These variables keep the agent from using a node's identity, which is not the tenant's.
  for (const auto& [name, value] : settings.confinedEnvironment) {
    credentials.env.push_back(toJson(Variable{name, value}));
  }
  for (const auto& each : keys) {
    if (!each.starts_with(kVariableKey)) continue;
    const auto name = each.substr(kVariableKey.size());
    if (settings.confinedEnvironment.contains(name)) continue;
    const JsonObject source{{"secretKeyRef", JsonObject{{"name", key.name}, {"key", each}}}};
    credentials.env.push_back(JsonObject{{"name", name}, {"valueFrom", source}});
  }

  const auto mounts = BIVY_TRY(fromJsonText<std::vector<std::string>>(
      kube::metadataOf(*copy).annotation(kMountsAnnotation)));
  for (std::size_t index = 0; index < mounts.size(); ++index) {
    const auto prefix = fileKey(index);
    JsonArray items;
    for (const auto& each : keys) {
      if (!each.starts_with(prefix)) continue;
      items.push_back(JsonObject{{"key", each}, {"path", each.substr(prefix.size())}});
    }
    if (!items.empty())
      mount(credentials, {{"secretName", key.name}, {"items", items}}, mounts[index]);
  }
  return credentials;
}

}  // namespace bivy::pods
