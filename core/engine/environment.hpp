#pragma once

#include "core/store/store.hpp"

#include <bivy/file.hpp>

#include <string>
#include <vector>

namespace bivy {

inline constexpr const char* kKubeconfigOutput = "kubeconfig";

/// This variable names a folder in which a hook or a test command may leave files.
inline constexpr const char* kArtifactsVariable = "BIVY_ARTIFACTS";

/// Returns the folder for the artifacts of a resource or a run, where the user has chosen none.
std::string artifactsFolder(const std::string& directory, const std::string& name);

/// Makes such a folder, if it is missing.
Result<> makeArtifactsFolder(const std::string& folder);

/// The environment variables of a hook or a test command: one for each output of a resource, and
/// `KUBECONFIG` for the outputs named `kubeconfig`.
///
/// Each kubeconfig is a file in `directory`, named after the uid so that it can go with its
/// resource whoever destroys that.
class CommandEnvironment {
 public:
  /// Returns the live resource of a name, in the namespace of the one that depends on it.
  using FindLive = std::function<std::optional<Record>(const std::string& name)>;

  CommandEnvironment(std::string directory, StringMap base)
      : directory_(std::move(directory)), variables_(std::move(base)) {}

  Result<> add(const Record& record);

  /// Adds `record` and all that it depends on, directly or not.
  Result<> addWithDependencies(const Record& record, const FindLive& findLive);

  const StringMap& variables() const { return variables_; }

  /// Removes a resource's kubeconfig, and its folder for artifacts if that is empty.
  static void removeFiles(const std::string& directory, const std::string& uid);

 private:
  std::string directory_;
  StringMap variables_;
  std::vector<std::string> kubeconfigs_;
};

}  // namespace bivy
