#include "plugins/kubernetes/login.hpp"

#include <bivy/kube/object.hpp>
#include <bivy/yaml.hpp>

#include <sys/mman.h>

#include <cstring>
#include <sstream>

namespace bivy::kubernetes {
namespace {

constexpr std::size_t kDigestLength = 32;
constexpr std::size_t kShortUidLength = 12;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string digestOf(const std::string& source, const std::string& context) {
  return sha256Hex(source + '\0' + context).substr(0, kDigestLength);
}

/// Makes an error name the config's field in place of the file that held its text.
Error naming(const std::string& path, Error error) {
  const auto at = error.message.find(path);
  if (at != std::string::npos) error.message.replace(at, path.size(), "kubeconfig");
  return error;
}

kube::Cluster withErrorsNaming(const std::string& path, const kube::Cluster& cluster) {
  return {
      cluster.endpoint(), [path, cluster](Host& host) {
        auto credential = cluster.credential(host);
        // The outer cluster keeps the credential, and asks only when it wants a new one.
        if (credential) cluster.forget(*credential);
        return credential.map_error([&](Error error) { return naming(path, std::move(error)); });
      }};
}

const Json& entryNamed(const Json& kubeconfig, const std::string& sort, const std::string& name) {
  static const Json kNone;
  for (const auto& item : kube::itemsAt(kubeconfig, fmt::format("/{}s", sort))) {
    if (kube::textAt(item, "/name") == name) return kube::valueAt(item, '/' + sort);
  }
  return kNone;
}

/// Returns true if the user runs `bivy token` for a cluster whose name ends in a short uid.
bool isMadeByBivy(const Json& kubeconfig, const std::string& context) {
  const auto name = kube::textAt(entryNamed(kubeconfig, "context", context), "/user");
  const auto& user = entryNamed(kubeconfig, "user", name);
  const auto cluster = kube::textAt(user, "/exec/args/2");
  const auto suffix = cluster.substr(cluster.rfind('-') + 1);
  return kube::textAt(user, "/exec/command") == "bivy" &&
         kube::textAt(user, "/exec/args/0") == "token" && suffix.size() == kShortUidLength &&
         suffix.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace

Result<Login> Logins::fromText(const std::string& text, const std::string& context) {
  const auto digest = digestOf(text, context);
  if (auto login = find(digest); login && login->digest == digest) return *std::move(login);

  // The client reads only files, and this one never reaches a disk.
  const Fd file(::memfd_create("kubeconfig", MFD_CLOEXEC));
  if (!file || ::write(file.get(), text.data(), text.size()) != std::ssize(text)) {
    return refuse(ErrorClass::Transient, "cannot read the kubeconfig: {}", std::strerror(errno));
  }
  const auto path = fmt::format("/proc/self/fd/{}", file.get());
  const auto document = readLoginFile(path);
  if (!document) return invalidField("kubeconfig", naming(path, document.error()).message);
  if (!document->root.is_object()) {
    return invalidField("kubeconfig",
                        "must be the text of a kubeconfig; to use a file, leave this out and set "
                        "KUBECONFIG");
  }
  const auto cluster = kube::Cluster::fromKubeconfig(path, context);
  if (!cluster) return invalidField("kubeconfig", naming(path, cluster.error()).message);

  const auto chosen = context.empty() ? kube::textAt(document->root, "/current-context") : context;
  Login login{.digest = digest,
              .cluster = withErrorsNaming(path, *cluster),
              .context = chosen,
              .text = text,
              .madeByBivy = isMadeByBivy(document->root, chosen)};
  known_.put(digest, login);
  return login;
}

Result<Login> Logins::ofOperator(const std::string& context) {
  auto files = variable("KUBECONFIG");
  if (files.empty()) files = variable("HOME") + "/.kube/config";
  auto chosen = context;
  auto contents = files;
  std::istringstream list(files);
  for (std::string file; std::getline(list, file, ':');) {
    // `fromKubeconfig` reports a file that cannot be read.
    const auto root = readLoginFile(file).value_or(Document{}).root;
    if (chosen.empty()) chosen = kube::textAt(root, "/current-context");
    contents += serialize(root);
  }
  const auto digest = digestOf(contents, chosen);
  if (auto login = find(digest)) return *std::move(login);
  auto cluster = BIVY_TRY(kube::Cluster::fromKubeconfig(files, chosen));
  Login login{.digest = digest, .cluster = std::move(cluster), .context = chosen, .files = files};
  known_.put(digest, login);
  return login;
}

std::optional<Login> Logins::find(const std::string& digest) {
  auto login = known_.find(digest);
  if (login) known_.put(digest, *login);
  return login;
}

}  // namespace bivy::kubernetes
