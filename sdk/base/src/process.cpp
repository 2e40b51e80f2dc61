#include <bivy/process.hpp>
#include <bivy/system.hpp>

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>

namespace bivy {
namespace {

/// A process group that is killed if this process dies, or lets a deadline pass. Its leader does
/// nothing but wait for that.
class Group {
 public:
  explicit Group(std::optional<Duration> killAt) {
    void* page = ::mmap(nullptr, sizeof(Deadline), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return;
    killAt_ = new (page) Deadline(killAt.value_or(Duration::max()));
    const pid_t parent = ::getpid();
    leader_ = ::fork();
    if (leader_ == 0) lead(parent, *killAt_);
    if (leader_ > 0) ::setpgid(leader_, leader_);
  }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  /// Ends the leader, and leaves the other members running.
  ~Group() {
    if (killAt_ != nullptr) ::munmap(killAt_, sizeof(Deadline));
    if (leader_ < 0) return;
    ::kill(leader_, SIGKILL);
    TEMP_FAILURE_RETRY(::waitpid(leader_, nullptr, 0));
  }

  /// The id is negative if the group could not be made.
  pid_t id() const { return leader_; }
  void postponeKill(Duration killAt) { *killAt_ = killAt; }

 private:
  /// A time on the boot clock, in memory that the leader shares.
  using Deadline = std::atomic<Duration>;
  static_assert(Deadline::is_always_lock_free);

  /// The leader runs this after fork, so it allocates nothing.
  [[noreturn]] static void lead(pid_t parent, const Deadline& killAt) {
    // A lock or a pipe that stayed open here would hide the parent's death from others.
    ::closefrom(0);
    sigset_t all;
    ::sigfillset(&all);
    ::sigprocmask(SIG_BLOCK, &all, nullptr);
    ::prctl(PR_SET_PDEATHSIG, SIGHUP);
    // Whoever kills the parent by its name must not kill this too.
    ::prctl(PR_SET_NAME, "group-watchdog");
    // A timer would not count the time for which the machine is suspended.
    constexpr timespec kInterval{.tv_sec = 0, .tv_nsec = 200'000'000};
    while (::getppid() == parent && sinceBoot() < killAt.load()) {
      ::sigtimedwait(&all, nullptr, killAt.load() == Duration::max() ? nullptr : &kInterval);
    }
    ::kill(-::getpid(), SIGKILL);
    ::_exit(EXIT_FAILURE);
  }

  pid_t leader_ = -1;
  Deadline* killAt_ = nullptr;
};

class Child final : public Process {
 public:
  Child(pid_t pid, std::unique_ptr<Group> group, bool killsGroupAtEnd)
      : pid_(pid), group_(std::move(group)), killsGroupAtEnd_(killsGroupAtEnd) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() override {
    if (group_ && (!status_ || killsGroupAtEnd_)) ::kill(-group_->id(), SIGKILL);
    if (status_) return;
    ::kill(pid_, SIGKILL);
    TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
  }

  std::optional<int> poll() override {
    int status = 0;
    if (!status_ && ::waitpid(pid_, &status, WNOHANG) == pid_) status_ = shellStatus(status);
    return status_;
  }

  pid_t pid() const override { return pid_; }

  void terminate() override {
    if (!status_) ::kill(pid_, SIGTERM);
  }

  void postponeKill(Duration killAt) override {
    if (group_) group_->postponeKill(killAt);
  }

  int wait() {
    int status = 0;
    TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0));
    return status_.emplace(shellStatus(status));
  }

 private:
  pid_t pid_;
  std::unique_ptr<Group> group_;
  bool killsGroupAtEnd_;
  std::optional<int> status_;
};

std::vector<std::string> environmentWith(const StringMap& added) {
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!added.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : added) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

const std::string& nameOf(const Command& command) {
  return command.name.empty() ? command.argv.at(0) : command.name;
}

Failure cannotStart(const Command& command, int error = errno) {
  const bool noRoom = error == EAGAIN || error == EMFILE || error == ENFILE || error == ENOMEM;
  return refuse(noRoom ? ErrorClass::Transient : ErrorClass::Invalid, "cannot run {}{}: {}",
                nameOf(command), command.directory.empty() ? "" : " in " + command.directory,
                std::strerror(error));
}

/// Copies `source` to a number above those that the child gets, so that placing one descriptor
/// cannot overwrite another.
Result<Fd> copyAbove(const Command& command, int source) {
  const Fd null(source == kNullDevice ? ::open("/dev/null", O_RDWR | O_CLOEXEC) : -1);
  Fd copy(::fcntl(null ? null.get() : source, F_DUPFD_CLOEXEC, command.descriptors.size() + 1));
  if (!copy) return cannotStart(command);
  return copy;
}

void resetSignals(const Command& command) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ}) ::signal(number, SIG_DFL);
  // glibc's sigaction refuses glibc's own two signals, which we may have inherited as ignored.
  const struct sigaction byDefault{};
  for (int number = 1; command.detached && number < NSIG; ++number) {
    ::syscall(SYS_rt_sigaction, number, &byDefault, nullptr, NSIG / 8);
  }
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

/// All that the child needs, made before the fork because it must not allocate afterwards.
struct Prepared {
  std::vector<char*> argv;
  std::vector<char*> environment;
  std::vector<Fd> descriptors;
  pid_t parent = 0;
  pid_t group = 0;
};

/// The child runs this after fork. It returns only on failure, and may have moved `report`.
void execute(const Command& command, Prepared& prepared, int& report) {
  resetSignals(command);
  if (!command.detached) {
    ::prctl(PR_SET_PDEATHSIG, command.background ? SIGKILL : SIGTERM);
    if (::getppid() != prepared.parent) return;
  }
  if (command.background) {
    ::setpgid(0, prepared.group);
    ::signal(SIGTTOU, SIG_IGN);
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  int next = 0;
  for (const auto& source : prepared.descriptors) {
    if (::dup2(source.get(), next++) < 0) return;
  }
  if (command.detached) {
    if (::setsid() < 0 || ::dup3(report, next, O_CLOEXEC) < 0) return;
    report = next;
    ::closefrom(report + 1);
  }
  if (!command.directory.empty() && ::chdir(command.directory.c_str()) != 0) return;
  if (command.program.empty()) environ = prepared.environment.data();  // execvpe reads its PATH.
  ::execvpe(command.program.empty() ? prepared.argv[0] : command.program.c_str(),
            prepared.argv.data(), prepared.environment.data());
}

// This forks because posix_spawn cannot ask for a signal at the parent's death.
Result<std::unique_ptr<Child>> startChild(const Command& command) {
  auto words = command.argv;
  auto entries = environmentWith(command.environment);
  Prepared prepared{pointersTo(words), pointersTo(entries), {}, ::getpid()};
  for (const int source : command.descriptors) {
    prepared.descriptors.push_back(BIVY_TRY(copyAbove(command, source)));
  }
  auto group = command.background ? std::make_unique<Group>(command.killAt) : nullptr;
  if (group) prepared.group = group->id();
  if (prepared.group < 0) return cannotStart(command);

  // A successful exec closes this pipe; after a failure it carries errno.
  auto report = BIVY_TRY(openPipe());
  report.writer = BIVY_TRY(copyAbove(command, report.writer.get()));
  const pid_t pid = ::fork();
  if (pid < 0) return cannotStart(command);
  if (pid == 0) {
    int writer = report.writer.get();
    execute(command, prepared, writer);
    std::ignore = ::write(writer, &errno, sizeof(errno));
    ::_exit(127);
  }
  auto child = std::make_unique<Child>(pid, std::move(group), command.killsGroupAtEnd);
  report.writer = {};
  int error = 0;
  TEMP_FAILURE_RETRY(::read(report.reader.get(), &error, sizeof(error)));
  if (error != 0) return cannotStart(command, error);
  return child;
}

/// Makes a file with no name, so that a crash leaves none and a full pipe blocks no one.
Result<Fd> memoryFile(const Command& command, std::string_view text) {
  Fd file(::memfd_create("bivy", MFD_CLOEXEC));
  if (file && ::pwrite(file.get(), text.data(), text.size(), 0) == std::ssize(text)) return file;
  return cannotStart(command);
}

std::string contentOf(const Fd& file) {
  std::string text(std::max<off_t>(::lseek(file.get(), 0, SEEK_END), 0), '\0');
  text.resize(std::max<ssize_t>(::pread(file.get(), text.data(), text.size(), 0), 0));
  return text;
}

/// Waits briefly for more text, and closes `pipe` at its end.
void readSome(Fd& pipe, std::string& text) {
  pollfd watched{pipe.get(), POLLIN};
  if (::poll(&watched, 1, pipe ? 10 : 1) <= 0) return;
  std::array<char, 16384> piece{};
  const auto count = TEMP_FAILURE_RETRY(::read(pipe.get(), piece.data(), piece.size()));
  if (count > 0) {
    text.append(piece.data(), count);
  } else {
    pipe = {};
  }
}

}  // namespace

int shellStatus(int waitStatus) {
  return WIFEXITED(waitStatus) ? WEXITSTATUS(waitStatus) : 128 + WTERMSIG(waitStatus);
}

Result<std::unique_ptr<Process>> startProcess(const Command& command) {
  return BIVY_TRY(startChild(command));
}

Result<int> runProcess(const Command& command) { return BIVY_TRY(startChild(command))->wait(); }

Result<Captured> captureOutput(Command command, const CaptureOptions& options) {
  const auto input = BIVY_TRY(memoryFile(command, options.input));
  const auto errors = BIVY_TRY(memoryFile(command, ""));
  auto output = BIVY_TRY(openPipe());
  command.descriptors = {input.get(), output.writer.get()};
  if (options.errors) command.descriptors.push_back(errors.get());
  const auto child = BIVY_TRY(startChild(command));
  output.writer = {};

  const auto deadline = std::chrono::steady_clock::now() + options.timeout;
  std::string text;
  while (output.reader || !child->poll()) {
    if (std::chrono::steady_clock::now() > deadline || (options.cancelled && options.cancelled())) {
      return refuse(ErrorClass::Transient, "{} has not ended within {}", nameOf(command),
                    formatDuration(options.timeout));
    }
    readSome(output.reader, text);
    if (text.size() > options.maxOutputBytes) {
      return refuse(ErrorClass::Transient, "{} printed too much: over {} bytes", nameOf(command),
                    options.maxOutputBytes);
    }
  }
  return Captured{*child->poll(), std::move(text), contentOf(errors)};
}

}  // namespace bivy
