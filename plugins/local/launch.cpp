#include "plugins/local/launch.hpp"

#include "plugins/local/supervisor/contract.hpp"

#include <bivy/process.hpp>

#include <dlfcn.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <filesystem>

namespace bivy::local {
namespace {

/// This path is relative to the plugin's folder, in a build tree and once installed.
constexpr const char* kSupervisorPath = "../../../libexec/bivy/bivy-supervisor";

constexpr int kPortTries = 100;

Result<Fd> openSocket(int family) {
  Fd socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket) return cannot("open", "a socket");
  return socket;
}

sockaddr_in loopback(int port) {
  return {.sin_family = AF_INET,
          .sin_port = htons(static_cast<std::uint16_t>(port)),
          .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

template <class Address>
bool bindTo(const Fd& socket, const Address& address) {
  return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

int localPort(const Fd& socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

}  // namespace

Result<ReservedPort> reservePort() {
  for (int tries = 0; tries < kPortTries; ++tries) {
    const Fd probe = BIVY_TRY(openSocket(AF_INET));
    if (!bindTo(probe, loopback(0))) return cannot("find", "a free port");
    auto claim = BIVY_TRY(openSocket(AF_UNIX));
    ReservedPort port{localPort(probe), std::move(claim)};
    // A name in the abstract namespace has the reach of a port, and dies with its holder.
    sockaddr_un name{.sun_family = AF_UNIX};
    fmt::format_to(name.sun_path + 1, "bivy-port-{}", port.number);
    if (bindTo(port.claim, name)) return port;
    if (errno != EADDRINUSE) return cannot("reserve", "a port");
  }
  return refuse(ErrorClass::Transient, "every free port is reserved by another process");
}

Result<bool> accepts(int port) {
  const Fd socket = BIVY_TRY(openSocket(AF_INET));
  // Loopback answers at once, unless the listener's queue is full.
  const timeval timeout{.tv_usec = 100'000};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  const auto address = loopback(port);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return false;
  }
  // With no listener, TCP can connect a socket to itself.
  return localPort(socket) != port;
}

Result<std::string> findSupervisor() {
  Dl_info plugin{};
  if (::dladdr(kSupervisorPath, &plugin) == 0) {
    return refuse(ErrorClass::Fatal, "the local plugin cannot tell where it was loaded from");
  }
  std::error_code ignored;
  const auto folder = std::filesystem::weakly_canonical(plugin.dli_fname, ignored).parent_path();
  std::string path = (folder / kSupervisorPath).lexically_normal();
  if (::access(path.c_str(), X_OK) != 0) {
    return refuse(ErrorClass::Fatal,
                  "{} is missing or not executable; it is built and installed with {}", path,
                  plugin.dli_fname);
  }
  return path;
}

Result<> launch(Launch launch) {
  std::vector<int> descriptors(supervisor::kFirstFreeFd, kNullDevice);
  descriptors[STDOUT_FILENO] = descriptors[STDERR_FILENO] = launch.log.get();
  descriptors[supervisor::kRootFd] = launch.root.get();
  descriptors[supervisor::kLockFd] = launch.lock.get();
  descriptors[supervisor::kDirectoryFd] = launch.directory.get();
  if (launch.portClaim) descriptors[supervisor::kPortFd] = launch.portClaim.get();
  BIVY_TRY(runProcess({.argv = std::move(launch.arguments),
                       .environment = std::move(launch.environment),
                       .detached = true,
                       .descriptors = std::move(descriptors)}));
  return {};
}

}  // namespace bivy::local
