#pragma once

#include <functional>
#include <memory>
#include <string>

namespace bivy::server {

/// Answers `GET /metrics` on `HOST:PORT` with what `render` gives, until the result goes. One
/// thread serves all connections, so idle ones hold up nobody. Returns the server with its port,
/// and throws if that cannot be had.
std::pair<std::shared_ptr<void>, int> serveMetricsPage(const std::string& address,
                                                       std::function<std::string()> render);

}  // namespace bivy::server
