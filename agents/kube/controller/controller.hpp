#pragma once

#include "agents/kube/settings.hpp"
#include "core/host/http.hpp"
#include "core/host/provider.hpp"

#include <atomic>

namespace bivy::pods {

/// Waits to become the leader, and then serves every Resource until `interrupted` or deposed. It
/// exits the process without waiting for its threads, whose work can be cut off anywhere.
[[noreturn]] void runController(const kube::Cluster& cluster, Http& http, Runtime& runtime,
                                const Settings& settings, Providers& providers,
                                const std::string& identity, const std::atomic<bool>& interrupted);

}  // namespace bivy::pods
