#pragma once

#include "core/engine/services.hpp"
#include "core/host/log.hpp"
#include "core/model/resource.hpp"

#include <bivy/json.hpp>

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace bivy::cli {

class App;

/// These are the exit statuses of every command but `run`.
inline constexpr int kDone = 0;
inline constexpr int kFailedClean = 1;
inline constexpr int kRefused = 2;
inline constexpr int kMayRemain = 3;
/// `run` has high statuses, out of the way of its command's.
inline constexpr int kRunMayRemain = 123;
inline constexpr int kRunFailed = 125;

enum class Format { Text, JsonText, Env, Svg };

/// How to reach a bivyd and log in. An empty member is unset. The JSON form is that of a context.
struct ServerOptions {
  std::string server;
  std::string serverCa;
  std::string clientCert;
  std::string clientKey;
  std::string tokenFile;
  std::string oidcAudience;
};
BOOST_DESCRIBE_STRUCT(ServerOptions, (),
                      (server, serverCa, clientCert, clientKey, tokenFile, oidcAudience))

/// The flag and the variable of one member of `ServerOptions`.
struct ServerFlag {
  std::string ServerOptions::* member;
  const char* flag;
  const char* variable;
  std::string_view type;
  const char* help;

  bool namesFile() const { return type == "FILE"; }
};

inline constexpr std::array<ServerFlag, 6> kServerFlags{{
    {&ServerOptions::server, "--server", "BIVY_SERVER", "HOST:PORT",
     "Have this bivyd do the work; $BIVY_TOKEN logs in"},
    {&ServerOptions::serverCa, "--server-ca", "BIVY_SERVER_CA", "FILE",
     "Trust this authority for the server, not the system's"},
    {&ServerOptions::clientCert, "--client-cert", "BIVY_CLIENT_CERT", "FILE",
     "Log in with this certificate"},
    {&ServerOptions::clientKey, "--client-key", "BIVY_CLIENT_KEY", "FILE",
     "That certificate's key"},
    {&ServerOptions::tokenFile, "--token-file", "BIVY_TOKEN_FILE", "FILE",
     "Log in with the token in this file, read for each call"},
    {&ServerOptions::oidcAudience, "--oidc-audience", "BIVY_OIDC_AUDIENCE", "AUDIENCE",
     "Log in with GitHub Actions' tokens for this audience"},
}};

/// What `bivy eksctl` takes beside the flags of other commands.
struct EksctlArguments {
  /// The fields of a ClusterConfig that flags have set, and those of its one node group.
  JsonObject cluster;
  JsonObject group;
  bool withoutGroup = false;
  std::optional<bool> managed;
  bool fargate = false;
  std::string sshKey;
  std::string profile;

  std::string kubeconfig;
  bool writeKubeconfig = true;
  bool setContext = true;
  bool autoKubeconfig = false;
};

/// A parsed command line. Each command reads the members that it has flags for.
struct Arguments {
  int (*command)(App&) = nullptr;
  std::string commandName;
  /// `main` returns these when the command throws, before and after it has changed anything.
  int refusedStatus = kRefused;
  int mayRemainStatus = kMayRemain;

  /// A server has been chosen, with --server, --context or their variables.
  bool usesServer = false;
  std::string context;
  ServerOptions serverFlags;
  ServerOptions serverVariables;

  std::string state;
  std::optional<Duration> lease;
  Allowed allowed;
  std::optional<std::string> namespaceName;
  /// The namespace is from -n, not from the environment.
  bool namespaceTyped = false;
  bool allNamespaces = false;
  std::vector<std::string> pluginDirectories;
  std::optional<Duration> settle;
  std::optional<Duration> timeout;
  Format format = Format::Text;
  bool verbose = false;
  LogFormat logFormat = LogFormat::Text;
  /// An absolute path, or empty.
  std::string artifacts;

  std::vector<std::string> files;
  StringMap vars;
  StringMap labels;
  std::optional<Ttl> ttl;
  std::optional<Duration> heartbeat;
  std::optional<Duration> keepFailed;
  bool keepOnFailure = false;
  bool replace = false;
  bool check = false;
  bool estimatesCost = false;
  int retries = 0;
  bool ignoreUnsupported = false;
  bool uniqueNames = false;
  bool envsubst = false;
  EksctlArguments eksctl;

  /// A pool, as `NAME` or `NAMESPACE/NAME`.
  std::string pool;
  std::string requestId;
  bool noWait = false;

  std::string name;
  std::vector<std::string> names;
  /// The name of an output, or of a finalizer.
  std::string key;
  std::vector<std::string> commandLine;
  std::vector<int> descriptors;
  bool all = false;
  bool cascade = false;
  bool ignoreNotFound = false;
  bool refresh = false;
  bool showSecrets = false;
  bool force = false;
  /// The file of `kubeconfig --merge`. Empty stands for kubectl's own.
  std::optional<std::string> merge;
  /// The stores of `state copy`.
  std::string source;
  std::string destination;

  std::vector<std::string> providers;
  StringMap scope;
  bool allRegions = false;
  /// For `destroy`, the start of a uid.
  std::optional<std::string> uid;
  bool remove = false;
  std::optional<std::string> owner;
  std::optional<Duration> olderThan;
  std::optional<Duration> newerThan;

  std::vector<std::string> changedFiles;
  std::vector<std::string> only;
  std::optional<int> sample;
  std::uint64_t seed = 0;
  std::string junit;
  bool dryRun = false;

  /// The file of `init`.
  std::string target;

  bool markdown = false;
  bool schema = false;

  std::string cluster;
  std::string region;
  std::string assumeRole;
};

/// Returns the arguments; or, once help or a usage error has been printed, the exit status.
std::variant<Arguments, int> parseArguments(int argc, char** argv);

}  // namespace bivy::cli
