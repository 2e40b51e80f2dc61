#pragma once

#include "agents/kube/store.hpp"

namespace bivy::pods {

/// The operator's settings.
struct Settings {
  /// The controller's namespace.
  std::string home;
  std::string image;
  std::string serviceAccount = "bivy-agent";
  std::vector<std::string> pullSecrets;
  /// Members for the pod's and the container's spec, in every agent Job.
  JsonObject pod;
  JsonObject container;
  /// Labels and annotations for every agent's Job and pod.
  StringMap labels;
  StringMap annotations;
  /// Prefixes of the variables that are copied as credentials: the operator's and the providers'.
  std::vector<std::string> credentialVariables;
  /// `addProviderDeclarations` fills these two in from the providers' descriptions.
  std::vector<std::string> credentialDirectories;
  StringMap confinedEnvironment;
  std::optional<Duration> settle;
  Duration lease = kDefaultLease;
};

}  // namespace bivy::pods
