#pragma once

// These functions throw a Refusal.

#include "agents/cli/app.hpp"

namespace bivy::cli {

/// Returns the kubeconfig among the outputs of a live resource, as text or parsed.
std::string kubeconfigText(App& app, Record record);
JsonObject kubeconfigOf(App& app, const Record& record);

/// Returns the files that kubectl reads.
std::vector<std::filesystem::path> kubectlFiles();

/// Returns the file that kubectl would write, behind any link, unless one is `given`.
std::filesystem::path fileToMerge(const std::string& given);

/// Entries of `added` replace those of the same name, and its context becomes the current one.
void mergeKubeconfig(JsonObject& config, JsonObject added);

/// Reads the file, or an empty config if there is none, and writes it back as `edit` leaves it.
void editKubeconfig(const std::filesystem::path& file,
                    const std::function<void(JsonObject&)>& edit);

}  // namespace bivy::cli
