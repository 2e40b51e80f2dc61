#pragma once

#include "agents/kube/settings.hpp"
#include "core/host/http.hpp"

#include <atomic>
#include <string>

namespace bivy::pods {

/// Waits for the lead, and then serves every Resource until `interrupted` or deposed. It ends the
/// process, since no call of its threads is worth waiting for.
[[noreturn]] void runController(const kube::Cluster& cluster, Http& http, Runtime& runtime,
                                const Settings& settings, const std::string& identity,
                                const std::atomic<bool>& interrupted);

}  // namespace bivy::pods
