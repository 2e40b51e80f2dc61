#include <bivy/kube/cluster.hpp>

#include <bivy/credential_program.hpp>
#include <bivy/kube/object.hpp>
#include <bivy/yaml.hpp>

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>
#include <sstream>

namespace bivy::kube {
namespace {

namespace fs = std::filesystem;

constexpr Duration kRenewEarly = 1min;
/// The kubelet replaces a token minutes before it expires.
constexpr Duration kTokenFileAge = 1min;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// A file that cannot be used locks us out, as a wrong token would.
template <class T>
Result<T> asCredentials(Result<T> read) {
  return read ? std::move(read) : badCredentials("{}", read.error().message);
}

/// Reads a file without the line end or byte-order mark that an editor may have added.
Result<std::string> readWord(const fs::path& path) {
  auto word = BIVY_TRY(asCredentials(readFile(path)));
  std::erase_if(word, [](unsigned char c) { return c <= ' ' || c > '~'; });
  if (word.empty()) return badCredentials("{} is empty", path.string());
  return word;
}

Result<Credential> tokenFrom(const fs::path& file, Host& host) {
  return Credential{BIVY_TRY(readWord(file)), host.now() + kTokenFileAge + kRenewEarly};
}

/// Returns a scalar as it was written, since a name or token may look like a number.
std::string scalar(const Json& value) {
  if (value.is_string()) return std::string(value.get_string());
  if (value.is_double()) return fmt::format("{}", value.get_double());
  return value.is_number() || value.is_bool() ? serialize(value) : "";
}

/// A cluster, user or context of a kubeconfig.
struct Entry {
  fs::path file;
  /// The entry's file, line, kind and name, for errors.
  std::string label;
  Json fields;

  const Json& at(const std::string& path) const { return valueAt(fields, '/' + path); }
  std::string operator[](const std::string& path) const { return scalar(at(path)); }
  fs::path fileAt(const std::string& path) const { return file.parent_path() / (*this)[path]; }

  /// Returns the PEM text from `NAME-data`, or else from the file `NAME`.
  Result<std::string> pem(const std::string& name) const {
    if (const auto data = (*this)[name + "-data"]; !data.empty()) {
      if (auto text = decodeBase64(data)) return *std::move(text);
      return badCredentials("{}: {}-data is not base64", label, name);
    }
    return (*this)[name].empty() ? std::string() : asCredentials(readFile(fileAt(name)));
  }

  /// Ignoring one of these would change who we are, or whom we trust.
  Result<> lacks(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      const auto& value = at(name);
      if (value.is_null() || value == "" || asFlag(scalar(value)) == false) continue;
      return badCredentials("{}: bivy does not support {}; remove it", label, name);
    }
    return {};
  }
};

/// Merges several kubeconfig files. The first to give a name or a current context wins.
class Kubeconfig {
 public:
  static Result<Kubeconfig> load(const std::string& files) {
    Kubeconfig config;
    config.files_ = files;
    bool found = false;
    std::istringstream list(files);
    for (std::string file; std::getline(list, file, ':');) {
      std::error_code unknown;
      if (!fs::exists(file, unknown) && !unknown) continue;
      BIVY_TRY(config.add(file));
      found = true;
    }
    if (!found) return noCredentials("there is no kubeconfig at {}; set KUBECONFIG", files);
    return config;
  }

  Result<Entry> context(const std::string& name) const {
    if (name.empty() && current_.empty())
      return noCredentials("{}: current-context is not set", files_);
    return find("context", name.empty() ? current_ : name);
  }

  Result<Entry> find(const std::string& sort, const std::string& name) const {
    const auto entry = entries_.find({sort, name});
    if (entry == entries_.end())
      return badCredentials("{}: there is no {} \"{}\"", files_, sort, name);
    return entry->second;
  }

 private:
  Result<> add(const std::string& file) {
    const auto document = BIVY_TRY(asCredentials(readLoginFile(file)));
    if (current_.empty()) current_ = scalar(valueAt(document.root, "/current-context"));
    for (const std::string sort : {"cluster", "user", "context"}) {
      std::set<std::string> names;
      for (const auto& item : itemsAt(document.root, fmt::format("/{}s", sort))) {
        const auto name = scalar(valueAt(item, "/name"));
        const int line = document.positionOf(itemPath(sort + 's', names.size())).line;
        if (!names.insert(name).second) {
          return badCredentials("{}:{}: a second {} is named \"{}\"; keep one", file, line, sort,
                                name);
        }
        entries_.try_emplace(
            {sort, name},
            Entry{fs::absolute(file), fmt::format("{}:{}: {} \"{}\"", file, line, sort, name),
                  valueAt(item, '/' + sort)});
      }
    }
    return {};
  }

  std::string files_;
  std::string current_;
  std::map<std::pair<std::string, std::string>, Entry> entries_;
};

Json execInfo(const Entry& user, const Endpoint& endpoint) {
  JsonObject spec{{"interactive", false}};
  if (asFlag(user["exec/provideClusterInfo"]).value_or(false)) {
    spec["cluster"] = {{"server", endpoint.server},
                       {"certificate-authority-data", encodeBase64(endpoint.caPem)}};
  }
  return {{"apiVersion", user["exec/apiVersion"]}, {"kind", "ExecCredential"}, {"spec", spec}};
}

Result<Credential> runExecPlugin(const Entry& user, const Endpoint& endpoint) {
  const auto program = user["exec/command"];
  const auto source = fmt::format("{} ({})", program, user.label);
  const bool isPath = program.find('/') != std::string::npos;
  std::vector command{isPath ? user.fileAt("exec/command").string() : program};
  std::ranges::transform(itemsAt(user.fields, "/exec/args"), std::back_inserter(command), scalar);
  StringMap variables{{"KUBERNETES_EXEC_INFO", serialize(execInfo(user, endpoint))}};
  for (const auto& item : itemsAt(user.fields, "/exec/env")) {
    variables.emplace(textAt(item, "/name"), scalar(valueAt(item, "/value")));
  }

  const auto output = BIVY_TRY(runCredentialProgram(source, std::move(command), variables));
  const auto reply = parseJson(output).value_or(Json());
  Credential credential{
      textAt(reply, "/status/token"), parseTime(textAt(reply, "/status/expirationTimestamp")),
      textAt(reply, "/status/clientCertificateData"), textAt(reply, "/status/clientKeyData")};
  if (credential.token.empty() && (credential.certPem.empty() || credential.keyPem.empty())) {
    return badCredentials("{} printed no ExecCredential with a token or a certificate", source);
  }
  return credential;
}

Result<Credential> credentialOf(const Entry& user, const Endpoint& endpoint, Host& host) {
  Credential credential{user["token"]};
  if (!user["tokenFile"].empty()) credential = BIVY_TRY(tokenFrom(user.fileAt("tokenFile"), host));
  credential.certPem = BIVY_TRY(user.pem("client-certificate"));
  credential.keyPem = BIVY_TRY(user.pem("client-key"));
  if (credential.certPem.empty() != credential.keyPem.empty()) {
    return badCredentials("{}: give both client-certificate and client-key", user.label);
  }
  if (credential != Credential{} || user.at("exec").is_null()) return credential;
  return runExecPlugin(user, endpoint);
}

}  // namespace

struct Cluster::Cache {
  CredentialSource source;
  std::mutex mutex;
  std::optional<Credential> current;
};

Cluster::Cluster(Endpoint endpoint, CredentialSource source)
    : endpoint_(std::move(endpoint)), cache_(std::make_shared<Cache>()) {
  while (endpoint_.server.ends_with('/')) endpoint_.server.pop_back();
  cache_->source = std::move(source);
}

Result<Cluster> Cluster::fromKubeconfig(const std::string& files, const std::string& context) {
  auto list = files.empty() ? variable("KUBECONFIG") : files;
  if (list.empty()) list = variable("HOME") + "/.kube/config";
  const auto config = BIVY_TRY(Kubeconfig::load(list));
  const auto chosen = BIVY_TRY(config.context(context));
  const auto cluster = BIVY_TRY(config.find("cluster", chosen["cluster"]));
  const auto user =
      BIVY_TRY(chosen["user"].empty() ? Entry{} : config.find("user", chosen["user"]));
  BIVY_TRY(cluster.lacks({"insecure-skip-tls-verify", "tls-server-name", "proxy-url"}));
  BIVY_TRY(user.lacks({"auth-provider", "username", "as"}));

  auto authority = BIVY_TRY(cluster.pem("certificate-authority"));
  Endpoint endpoint{cluster["server"], std::move(authority)};
  if (!chosen["namespace"].empty()) endpoint.namespace_ = chosen["namespace"];
  if (endpoint.server.starts_with("http://")) {
    // The server may be `kubectl proxy`. As with kubectl, no credential is sent unencrypted.
    return Cluster(endpoint, [](Host&) { return Credential{}; });
  }
  if (!endpoint.server.starts_with("https://")) {
    return badCredentials("{}: server must begin with https://", cluster.label);
  }
  return Cluster(endpoint,
                 [user, endpoint](Host& host) { return credentialOf(user, endpoint, host); });
}

Result<Cluster> Cluster::inPod(const std::string& directory) {
  auto address = variable("KUBERNETES_SERVICE_HOST");
  const auto port = variable("KUBERNETES_SERVICE_PORT");
  if (address.empty() || port.empty()) {
    return badCredentials(
        "this is no pod: KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT is unset");
  }
  if (address.find(':') != std::string::npos) address = '[' + address + ']';
  const fs::path folder = directory;
  auto caPem = BIVY_TRY(asCredentials(readFile(folder / "ca.crt")));
  auto name = BIVY_TRY(readWord(folder / "namespace"));
  return Cluster(
      {fmt::format("https://{}:{}", address, port), std::move(caPem), std::move(name), true},
      [file = folder / "token"](Host& host) { return tokenFrom(file, host); });
}

Result<Cluster> Cluster::fromEnvironment() {
  const bool inside =
      variable("KUBECONFIG").empty() && !variable("KUBERNETES_SERVICE_HOST").empty();
  return inside ? inPod() : fromKubeconfig();
}

Result<Credential> Cluster::credential(Host& host) const {
  const std::lock_guard lock(cache_->mutex);
  auto& current = cache_->current;
  if (!current || (current->expires && *current->expires - kRenewEarly <= host.now())) {
    current = BIVY_TRY(cache_->source(host));
  }
  return *current;
}

void Cluster::forget(const Credential& refused) const {
  const std::lock_guard lock(cache_->mutex);
  if (cache_->current == refused) cache_->current.reset();
}

}  // namespace bivy::kube
