#pragma once

#include <bivy/error.hpp>
#include <bivy/json.hpp>
#include <bivy/time.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

struct HttpRequest {
  std::string method = "GET";
  std::string url;
  StringMap headers;
  std::string body;
  /// False only for a request that changes nothing. A mutating one is sent at most once, and only
  /// while the intent that covers it is fresh.
  bool mutating = true;
  /// Its name in logs, such as `ec2:CreateVpc`.
  std::string operation;
  Duration timeout = 30s;
  /// PEM files: the certificates to trust in place of the system's, and a client certificate.
  std::string caFile;
  std::string certFile;
  std::string keyFile;
  /// For link-local and loopback services, which the proxy variables must not divert.
  bool direct = false;
  /// The same three as PEM text, each in place of its file.
  std::string caPem;
  std::string certPem;
  std::string keyPem;
  /// Takes the body of a 2xx response piece by piece as it arrives, and returns false to hang up.
  /// It does not cross the plugin boundary: a plugin gets the whole body in the response.
  std::function<bool(std::string_view)> stream;
  /// Accept any certificate from the server. Only for a user who has asked for that.
  bool insecure = false;
};
// Bodies may be any bytes, so they travel beside the JSON.
BOOST_DESCRIBE_STRUCT(HttpRequest, (),
                      (method, url, headers, mutating, operation, timeout, caFile, certFile,
                       keyFile, direct, caPem, certPem, keyPem, insecure))

struct HttpResponse {
  int status = 0;
  /// Names are in lower case.
  StringMap headers;
  std::string body;
};
BOOST_DESCRIBE_STRUCT(HttpResponse, (), (status, headers))

/// A program that bivy runs for a provider. It has no input and a process group of its own, which
/// is killed when the program ends, when bivy dies, and when the resource's lease lapses.
struct Program {
  /// Tells it from the other programs of the call, and names it in errors.
  std::string name;
  /// No shell reads these words.
  std::vector<std::string> argv;
  /// These variables are added to those that a hook gets.
  StringMap environment;
  /// The working directory. If empty, that is the manifest's folder or, where that is gone, bivy's
  /// own.
  std::string directory;
  /// False only for a program that changes nothing in a cloud. A mutating one is run only for
  /// `create` and `destroy`, and the part is in doubt from its start until one settle after its
  /// end.
  bool mutating = true;
  /// Its standard output is returned, and not shown as progress.
  bool capture = false;
  /// Without this, only the time-out of the create or destroy limits it.
  std::optional<Duration> timeout;
  /// For `create` and `destroy`: members for the part's `saved`, which are committed before the
  /// program starts.
  JsonObject save;
  /// For the same two: a file whose JSON is committed as the member `state` of `saved`, whenever
  /// the program has rewritten it.
  std::string stateFile;
};
BOOST_DESCRIBE_STRUCT(Program, (),
                      (name, argv, environment, directory, mutating, capture, timeout, save,
                       stateFile))

struct ProgramResult {
  /// The exit status, as a shell gives it.
  int status = 0;
  /// Its standard output, if that was captured.
  std::string output;
  /// The end of its standard error.
  std::string errors;
};
BOOST_DESCRIBE_STRUCT(ProgramResult, (), (status, output, errors))

/// The code of the `Denied` error of a call that may run no program.
inline constexpr const char* kProgramsRefused = "ProgramsRefused";
/// The code of the error with which `Host::run` asks the verb to return.
inline constexpr const char* kProgramPending = "ProgramPending";

inline Failure programsRefused(std::string message) {
  return Failure(Error{ErrorClass::Denied, std::move(message), true, kProgramsRefused});
}

enum class LogLevel { Debug, Info, Warning };

/// What bivy offers a provider during one call. Clients take it as their whole outside world.
class Host {
 public:
  virtual ~Host() = default;

  /// Any HTTP status is a response. An error is `refused` if the request was a read or never left.
  /// Redirects are not followed.
  virtual Result<HttpResponse> send(const HttpRequest& request) = 0;
  virtual void log(LogLevel level, std::string_view text) = 0;
  virtual Time now() = 0;
  /// Returns early once the call is cancelled.
  virtual void pause(Duration duration) = 0;
  /// True once the call should start nothing new: bivy has begun to destroy, or the intent is
  /// stale.
  virtual bool cancelled() = 0;

  /// Returns the result of the program of that name. The first time, it fails with
  /// `kProgramPending` instead, and the verb must return. bivy then runs the program, which takes
  /// no thread, and calls the verb again with the same request. From then on the verb may send only
  /// reads. A sweep's calls, and all verbs but `create`, `status`, `destroy` and `discover`, get
  /// `kProgramsRefused`.
  virtual Result<ProgramResult> run(const Program& /*program*/) {
    return programsRefused("this call runs no programs");
  }
  /// Returns a private folder that lasts until the verb has returned for the last time. It is
  /// refused whenever `run` is.
  virtual Result<std::string> workspace() { return programsRefused("this call runs no programs"); }
};

}  // namespace bivy
