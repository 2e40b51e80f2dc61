// A supervised process: its start, its readiness and its end.

#include "plugins/local/kinds.hpp"
#include "plugins/local/launch.hpp"
#include "plugins/local/marked_kind.hpp"
#include "plugins/local/process_tree.hpp"

#include <sys/random.h>
#include <csignal>

namespace bivy::local {
namespace {

/// The time between SIGTERM and SIGKILL.
constexpr Duration kGrace = 3s;
/// How long a process with no readiness check must last, so that a false start is a failure.
constexpr Duration kSteadyTime = 200ms;

constexpr std::size_t kLogChunkSize = 65536;
constexpr off_t kLogTailSize = 1000;
constexpr std::size_t kMostNamed = 5;

struct ProcessOutputs {
  std::string log;
  std::optional<int> port;
};
BOOST_DESCRIBE_STRUCT(ProcessOutputs, (), (log, port))

/// What a process has written. A log that was removed or replaced reads as empty.
class Log {
 public:
  Log(const Root& root, const std::string& stem)
      : file_(openAt(root.fd(), stem + kLogSuffix, O_RDONLY | O_NONBLOCK)),
        size_(::lseek(file_.get(), 0, SEEK_END)) {}

  bool contains(const std::string& text) const {
    for (off_t offset = 0; offset < size_; offset += kLogChunkSize) {
      if (read(offset, kLogChunkSize + text.size()).find(text) != std::string::npos) return true;
    }
    return false;
  }

  /// `event`, followed by the last lines.
  std::string explain(const std::string& event) const {
    auto tail = read(std::max<off_t>(size_ - kLogTailSize, 0), kLogTailSize);
    tail.erase(tail.find_last_not_of(" \t\r\n") + 1);
    if (size_ > kLogTailSize) {
      // Half of a secret could not be masked, so the tail starts with a whole line or word.
      const auto start = tail.find_first_of(tail.find('\n') == std::string::npos ? " \t" : "\n");
      tail.erase(0, start == std::string::npos ? start : start + 1);
    }
    return tail.empty() ? event : fmt::format("{}; its log ends: {}", event, tail);
  }

 private:
  std::string read(off_t offset, std::size_t size) const {
    std::string text(size, '\0');
    text.resize(std::max<ssize_t>(::pread(file_.get(), text.data(), size, offset), 0));
    return text;
  }

  Fd file_;
  off_t size_;
};

/// Returns a random number so large that nobody would choose it as a limit.
Result<std::int64_t> randomTag() {
  std::uint64_t bits = 0;
  if (::getentropy(&bits, sizeof bits) != 0) return cannot("get", "random bytes");
  return static_cast<std::int64_t>(bits >> 2 | 1ULL << 62);
}

Result<std::optional<std::string>> supervisorOf(const Root& root, const Mark& mark) {
  return readLink(root.fd(), stemOf(mark) + supervisor::kPidSuffix);
}

/// How the process ended, or nothing while it runs.
Result<std::optional<std::string>> endOf(const Root& root, const Mark& mark) {
  const auto identity = BIVY_TRY(supervisorOf(root, mark));
  // A supervisor writes its note before it exits, so it is looked for first.
  const bool supervised = identity && BIVY_TRY(findProcess(*identity));
  auto end = BIVY_TRY(readLink(root.fd(), stemOf(mark) + supervisor::kEndSuffix));
  if (end || supervised) return end;
  return "lost its supervisor to a kill or a reboot";
}

/// Returns what a running process has yet to do, or nothing once it is ready.
Result<std::optional<std::string>> awaited(const ProcessSpec& spec, const Run& run, const Log& log,
                                           Time now) {
  if (spec.readyText && !log.contains(*spec.readyText)) {
    return fmt::format("waiting for \"{}\" in its log", *spec.readyText);
  }
  if (run.port && !BIVY_TRY(accepts(*run.port))) {
    return fmt::format("waiting for it to listen on 127.0.0.1:{}", *run.port);
  }
  if (!spec.readyText && !run.port && std::chrono::abs(now - run.started) < kSteadyTime) {
    return "starting";
  }
  return std::nullopt;
}

/// Tries every process, and returns the first error.
Result<> signalAll(const std::vector<ProcessFacts>& processes, int signal) {
  Result<> outcome;
  for (const auto& process : processes) {
    auto sent = sendSignal(process, signal);
    if (outcome) outcome = std::move(sent);
  }
  return outcome;
}

std::string waitingFor(const std::vector<ProcessFacts>& processes) {
  std::vector<std::string> names;
  for (const auto& process : processes) {
    if (names.size() == kMostNamed) {
      names.push_back(fmt::format("{} more", processes.size() - kMostNamed));
      break;
    }
    names.push_back(fmt::format("pid {} ({})", process.pid, process.name));
  }
  return fmt::format("waiting for the exit of {}", fmt::join(names, ", "));
}

class ProcessKind final : public MarkedKind<ProcessSpec> {
  KindInfo info() const override {
    return {.name = kProcess, .takesToken = true, .typicalTime = 200ms};
  }

  std::string idPrefix(const Root& /*root*/, const std::string& uid) const override {
    return shortUid(uid) + '/';
  }

  std::vector<ObjectRef> removedAfter() const override { return {}; }

  Result<bool> exists(const Root& root, const Mark& mark) const override {
    return BIVY_TRY(supervisorOf(root, mark)).has_value();
  }

  Result<Record> make(Session& session, const Root::Lock& lock, const ProcessSpec& spec,
                      const Mark& mark) const override {
    const auto& root = session.root;
    const auto stem = stemOf(mark);
    const auto program = BIVY_TRY(findSupervisor());
    const Fd directory = BIVY_TRY(openOwnDirectory(root, mark.uid));

    Run run{.tag = BIVY_TRY(randomTag()), .started = session.host.now()};
    auto environment = spec.env;
    environment.emplace("PWD", directoryPath(root, mark.uid));
    // The process is the resource's, and no `bivy run` that it was created under may end it.
    environment.emplace("BIVY_DETACHED", "1");
    ReservedPort port;
    if (spec.listen) {
      port = BIVY_TRY(reservePort());
      run.port = port.number;
      environment["PORT"] = std::to_string(port.number);
    }
    std::vector<std::string> arguments{program, stem, std::to_string(run.tag)};
    arguments.insert(arguments.end(), spec.command.begin(), spec.command.end());

    BIVY_TRY(root.erase(lock, mark));
    BIVY_TRY(root.write(lock, {mark, run}));
    const auto logName = stem + kLogSuffix;
    const Fd log = openAt(root.fd(), logName, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600);
    if (!log) return cannot("write", root.pathOf(logName));
    BIVY_TRY(launch({.arguments = std::move(arguments),
                     .environment = std::move(environment),
                     .log = log,
                     .root = root.fd(),
                     .lock = lock.fd(),
                     .directory = directory,
                     .portClaim = port.claim}));
    if (!BIVY_TRY(exists(root, mark))) {
      return fail(ErrorClass::Fatal, "{}", Log(root, stem).explain("its supervisor did not start"));
    }
    return Record{mark, run};
  }

  Result<Observation> observe(Session& session, const ProcessSpec& spec,
                              const Record& record) const override {
    const auto& root = session.root;
    const auto stem = stemOf(record.mark);
    const auto run = record.run.value_or(Run{});
    Observation seen{
        .state = Presence::Ready,
        .id = idOf(root, record.mark),
        .outputs = sdk::toObject(ProcessOutputs{root.pathOf(stem + kLogSuffix), run.port})};

    const auto wait = BIVY_TRY(awaited(spec, run, Log(root, stem), session.host.now()));
    if (const auto end = BIVY_TRY(endOf(root, record.mark))) {
      seen.state = Presence::Failed;
      seen.reason = Log(root, stem).explain(*end);
    } else if (::access(directoryPath(root, record.mark.uid).c_str(), F_OK) != 0 &&
               errno == ENOENT) {
      seen.state = Presence::Failed;
      seen.reason = "the directory that it runs in is gone";
    } else if (wait) {
      seen.state = Presence::Pending;
      seen.reason = *wait;
    }
    return seen;
  }

  Result<Removal> remove(Session& session, const Root::Lock& lock, const Record& record,
                         const DestroyRequest& request) const override {
    // Under the lock, a supervisor has either announced itself or will never start.
    const auto identity = BIVY_TRY(supervisorOf(session.root, record.mark));
    if (!identity) return sdk::removed();
    const auto run = record.run.value_or(Run{});
    auto tree = BIVY_TRY(findTree(*identity, run.tag));
    if (tree.empty()) return sdk::removed();

    BIVY_TRY(spareSupervisor(tree, *identity));
    if (tree.empty()) return sdk::removing("waiting for its supervisor");
    BIVY_TRY(stop(session, lock, {record.mark, run}, tree, request.since));
    return sdk::removing(waitingFor(tree));
  }

  /// The supervisor exits by itself once it has no descendant, which proves that none was missed.
  static Result<> spareSupervisor(std::vector<ProcessFacts>& tree, const std::string& identity) {
    const auto supervisor = BIVY_TRY(findProcess(identity));
    if (!supervisor) return {};
    std::erase_if(tree, [&](const auto& process) { return process.pid == supervisor->pid; });
    return sendSignal(*supervisor, SIGCONT);
  }

  static Result<> stop(Session& session, const Root::Lock& lock, Record record,
                       const std::vector<ProcessFacts>& tree, Time teardownBegan) {
    const auto now = session.host.now();
    auto& terminated = record.run->terminated;
    if (!terminated) {
      // One that may not be signalled must not save the rest from SIGKILL, which will report it.
      std::ignore = signalAll(tree, SIGTERM);
      std::ignore = signalAll(tree, SIGCONT);
      terminated = now;
      // On a full disk the time cannot be kept, and the grace runs from the start of the teardown.
      if (!session.root.write(lock, record)) terminated = teardownBegan;
    }
    if (std::chrono::abs(now - *terminated) < kGrace) return {};
    return signalAll(tree, SIGKILL);
  }
};

}  // namespace

std::unique_ptr<sdk::Removable<Session>> processKind() { return std::make_unique<ProcessKind>(); }

}  // namespace bivy::local
