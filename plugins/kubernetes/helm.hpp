#pragma once

// The provider's helm commands. The same flags serve helm 3 and 4.

#include "plugins/kubernetes/common/helm.hpp"
#include "plugins/kubernetes/kinds.hpp"

namespace bivy::kubernetes {

inline const HelmNeed kHelmNeed{.purpose = "installing a chart",
                                .oldestVersion = {3, 13},
                                .feature = "put a mark on a release",
                                .exemption = "a config without charts"};

/// The code of the error of a helm that ran, and failed.
inline constexpr const char* kHelmFailed = "HelmFailed";

/// Returns the spec with a local chart's absolute path, which depends on the checkout.
ReleaseSpec located(ReleaseSpec spec, const std::string& directory);

/// Returns the objects in the `crds` folders of the chart and of the subcharts that it enables.
Result<std::vector<Json>> definitionsOf(Host& host, const ReleaseSpec& spec,
                                        const std::string& kubernetesVersion);

/// Runs helm for one release, as programs of one call. That call is repeated after each program.
class Helm {
 public:
  /// Writes the kubeconfig and the values into the call's private folder.
  static Result<Helm> open(Host& host, const Login& login, const ReleaseSpec& spec);

  /// Returns true if this call has begun to install or uninstall. The checks that came before that
  /// would now fail.
  bool begun() const;

  /// Returns what an install would make.
  Result<Rendering> rehearse() const;
  Result<> install(const Mark& mark) const;
  /// Runs the delete hooks, and leaves the release's record.
  Result<> uninstall(JsonObject save) const;

 private:
  Helm(Host& host, const ReleaseSpec& spec, std::string folder, Program common)
      : host_(host), spec_(spec), folder_(std::move(folder)), common_(std::move(common)) {}

  Program program(std::string name, const std::vector<std::string>& arguments) const;
  Program installation(std::string name, std::vector<std::string> flags) const;
  Result<> change(const Program& program) const;

  Host& host_;
  const ReleaseSpec& spec_;
  std::string folder_;
  Program common_;
};

}  // namespace bivy::kubernetes
