#include "plugins/local/launch.hpp"

#include "plugins/local/supervisor/contract.hpp"

#include <dlfcn.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <csignal>
#include <cstring>
#include <filesystem>

namespace bivy::local {
namespace {

/// From the folder of the plugin, in a build tree and once installed.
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

std::vector<std::string> environmentWith(const StringMap& additions) {
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!additions.contains(name)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : additions) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointersTo(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (auto& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// A child in a new session, with default signals and only the descriptors that it is given.
class Spawn {
 public:
  Spawn() {
    ::posix_spawn_file_actions_init(&actions_);
    ::posix_spawnattr_init(&attributes_);
    ::posix_spawnattr_setflags(&attributes_, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    // sigfillset leaves out glibc's own signals, which posix_spawn would then leave ignored.
    sigset_t all;
    std::memset(&all, 0xff, sizeof all);
    ::posix_spawnattr_setsigdefault(&attributes_, &all);
  }
  Spawn(const Spawn&) = delete;
  Spawn& operator=(const Spawn&) = delete;
  ~Spawn() {
    ::posix_spawnattr_destroy(&attributes_);
    ::posix_spawn_file_actions_destroy(&actions_);
  }

  /// An empty `source` becomes /dev/null.
  Result<> give(const Fd& source, int target) {
    if (!source) {
      return check(::posix_spawn_file_actions_addopen(&actions_, target, "/dev/null", O_RDONLY, 0));
    }
    // Copied above all targets, so that placing one cannot overwrite the source of another.
    const auto& copy =
        copies_.emplace_back(::fcntl(source.get(), F_DUPFD_CLOEXEC, supervisor::kFirstFreeFd));
    return check(copy ? ::posix_spawn_file_actions_adddup2(&actions_, copy.get(), target) : errno);
  }

  Result<> runToEnd(std::vector<std::string> arguments, std::vector<std::string> environment) {
    BIVY_TRY(
        check(::posix_spawn_file_actions_addclosefrom_np(&actions_, supervisor::kFirstFreeFd)));
    pid_t child = 0;
    BIVY_TRY(check(::posix_spawn(&child, arguments.front().c_str(), &actions_, &attributes_,
                                 pointersTo(arguments).data(), pointersTo(environment).data())));
    TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
    return {};
  }

 private:
  static Result<> check(int error) {
    if (error != 0) return cannot("start", "the process", error);
    return {};
  }

  posix_spawn_file_actions_t actions_{};
  posix_spawnattr_t attributes_{};
  std::vector<Fd> copies_;
};

}  // namespace

Result<ReservedPort> reservePort() {
  for (int tries = 0; tries < kPortTries; ++tries) {
    const Fd probe = BIVY_TRY(openSocket(AF_INET));
    if (!bindTo(probe, loopback(0))) return cannot("find", "a free port");
    ReservedPort port{localPort(probe), BIVY_TRY(openSocket(AF_UNIX))};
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
  const timeval patience{.tv_usec = 100'000};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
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
  Spawn spawn;
  BIVY_TRY(spawn.give(Fd(), STDIN_FILENO));
  BIVY_TRY(spawn.give(launch.log, STDOUT_FILENO));
  BIVY_TRY(spawn.give(launch.log, STDERR_FILENO));
  BIVY_TRY(spawn.give(launch.root, supervisor::kRootFd));
  BIVY_TRY(spawn.give(launch.lock, supervisor::kLockFd));
  BIVY_TRY(spawn.give(launch.directory, supervisor::kDirectoryFd));
  BIVY_TRY(spawn.give(launch.portClaim, supervisor::kPortFd));
  return spawn.runToEnd(std::move(launch.arguments), environmentWith(launch.environment));
}

}  // namespace bivy::local
