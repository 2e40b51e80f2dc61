// Supervised processes, and what a SIGKILL of bivy leaves of them.

#include "plugins/local/supervisor/contract.hpp"
#include "tests/unit/local/fixture.hpp"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <csignal>
#include <future>
#include <set>

namespace bivy::local {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::StartsWith;

/// Leaves three sleepers that ignore SIGTERM: itself, a child, and an orphan that has shed its
/// session, environment, directory and log. Each writes its pid to a file.
constexpr const char* kScatter = R"sh(
  trap '' TERM
  sleep 60 & echo $! > child
  (env -i setsid sh -c 'echo $$ > orphan; cd /; exec sleep 60' >/dev/null 2>&1 &)
  echo $$ > main
  until [ -s orphan ]; do sleep 0.01; done
  echo up; exec sleep 60)sh";

bool isAlive(pid_t pid) {
  const auto process = supervisor::factsOf(pid);
  return process && !process->dead;
}

/// A child of the test, which ends with it.
class Child {
 public:
  explicit Child(const std::function<void()>& work) : pid(::fork()) {
    if (pid != 0) return;
    [&]() noexcept { work(); }();
    ::_exit(0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    ::kill(pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
  }

  /// Runs a traced child on to its next stop at a system call. False once it has exited.
  bool step() const {
    ::ptrace(PTRACE_SYSCALL, pid, nullptr, nullptr);
    siginfo_t event{};
    ::waitid(P_PID, pid, &event, WEXITED | WSTOPPED | WNOWAIT);
    return event.si_code == CLD_TRAPPED;
  }

  const pid_t pid;
};

class Processes : public LocalTest {
 protected:
  static JsonObject running(const std::string& script, JsonObject process = {}) {
    process.emplace("name", "job");
    process.emplace("command", JsonArray{"sh", "-c", script});
    return {{"processes", JsonArray{Json(process)}}};
  }

  /// Starts a script, and waits for it to say "up".
  Observation start(const std::string& script, JsonObject process = {}) {
    process.emplace("readyText", "up");
    parts = partsOf(running(script, process));
    return createAll(parts);
  }

  static std::string logOf(const Observation& process) {
    return contentOf(process.outputs.at("log").as_string().c_str());
  }

  pid_t pidIn(const std::string& file) const { return std::stoi(contentOf(directory / file)); }
  fs::path pidLink() const { return directory.native() + ".process-job.pid"; }
  pid_t supervisorPid() const { return std::stoi(fs::read_symlink(pidLink())); }

  void killSupervisor() const {
    const auto pid = supervisorPid();
    ::kill(pid, SIGKILL);
    waitUntil([&] { return !isAlive(pid); });
  }

  void expectScatteredTreeIsDestroyed() const {
    const std::vector pids{pidIn("main"), pidIn("child"), pidIn("orphan"), supervisorPid()};
    EXPECT_TRUE(isAlive(pidIn("orphan")));
    sweep();
    for (const auto pid : pids) EXPECT_FALSE(isAlive(pid)) << pid;
    EXPECT_THAT(namesIn(root), IsEmpty());
  }

  void expectStrangerSurvivesAs(
      const std::function<std::string(supervisor::ProcessFacts)>& identity) {
    const auto ended = start("exit 0");
    waitUntil([&] { return !isAlive(supervisorPid()); });
    const Child stranger([] { ::pause(); });
    fs::remove(pidLink());
    fs::create_symlink(identity(*supervisor::factsOf(stranger.pid)), pidLink());
    EXPECT_EQ(must(destroyStep({"process", ended.id})).state, Presence::Absent);
    EXPECT_TRUE(isAlive(stranger.pid));
  }

  std::vector<PartRequest> parts;
};

TEST_F(Processes, RunAmongTheFilesWithTheirWordsAndVariablesAsWritten) {
  auto config = running("", {{"command", JsonArray{"./show", "a b", "$HOME;"}},
                             {"env", JsonObject{{"HOME", "$x"}}},
                             {"readyText", "done"}});
  config["files"] = JsonObject{
      {"show", "#!/bin/sh\nprintf '[%s]' \"$@\" \"$HOME\" \"$PWD\"; echo done >&2; exec sleep 60"}};
  const auto process = createAll(partsOf(config));
  EXPECT_EQ(process.state, Presence::Ready);
  EXPECT_EQ(logOf(process), "[a b][$HOME;][$x][" + directory.native() + "]done\n");
}

TEST_F(Processes, AListenerIsReadyOnceItAccepts) {
  parts = partsOf(running(R"sh(until [ -e go ]; do sleep 0.01; done
      exec python3 -c 'import os, signal, socket
server = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
signal.pause()')sh",
                          {{"listen", true}}));
  must(create(parts.front()));
  const auto port = must(create(parts.back())).outputs.at("port").as_int64();
  advanceClock(1h);
  EXPECT_THAT(status(parts.back()).reason, EndsWith(fmt::format("127.0.0.1:{}", port)));
  writeFile(directory / "go", "");
  EXPECT_EQ(settled(parts.back()).state, Presence::Ready);
}

TEST_F(Processes, ReadyTextIsFoundWhereverItFalls) {
  EXPECT_EQ(start("head -c 65535 /dev/zero; echo up; exec sleep 60").state, Presence::Ready);
}

TEST_F(Processes, ResourcesCreatedAtOnceGetDifferentPortsWhichStayReserved) {
  std::vector<std::future<Observation>> creations(16);
  for (std::size_t i = 0; i < creations.size(); ++i) {
    creations[i] = std::async(std::launch::async, [this, i] {
      const auto own = partsOf(running("exec sleep 60", {{"listen", true}}), fmt::format("u{}", i));
      must(create(own.front()));
      return must(create(own.back()));
    });
  }
  std::set<std::int64_t> ports;
  for (auto& creation : creations) ports.insert(creation.get().outputs.at("port").as_int64());
  EXPECT_THAT(ports, SizeIs(creations.size()));
  const auto sockets = contentOf("/proc/net/unix");
  for (const auto port : ports) EXPECT_THAT(sockets, HasSubstr(fmt::format("bivy-port-{}", port)));
}

TEST_F(Processes, AnEarlyExitFailsWithItsStatusAndTheEndOfItsLog) {
  const auto process = start("seq 5000; echo no such table >&2; exit 3");
  EXPECT_EQ(process.state, Presence::Failed);
  EXPECT_THAT(process.reason, StartsWith("exited with status 3; its log ends: 4"));
  EXPECT_THAT(process.reason, EndsWith("5000\nno such table"));
}

TEST_F(Processes, AMissingProgramFails) {
  const auto process = start("", {{"command", JsonArray{"no-such-program"}}});
  EXPECT_EQ(process.state, Presence::Failed);
  EXPECT_EQ(process.reason, "could not be started: no-such-program: No such file or directory");
}

TEST_F(Processes, ALaterDeathFailsAndTheNextAttemptStartsAfresh) {
  const auto process = start("echo $$ > main; echo up; exec sleep 60");
  ::kill(pidIn("main"), SIGKILL);
  waitUntil([&] { return status(parts.back(), process.id).state == Presence::Failed; });
  EXPECT_THAT(status(parts.back()).reason, StartsWith("was killed by signal 9"));

  destroy({"process", process.id});
  ++parts.back().mark.attempt;
  const auto again = createAll(parts);
  EXPECT_EQ(again.state, Presence::Ready);
  EXPECT_EQ(logOf(again), "up\n");
}

TEST_F(Processes, InheritNoDescriptorSessionOrSignalState) {
  const int leaky = ::open("/dev/null", O_RDONLY);
  const int high = ::fcntl(leaky, F_DUPFD, 50);
  const auto previous = std::signal(SIGPIPE, SIG_IGN);
  createAll(partsOf(running("", {{"command", JsonArray{"sleep", "60"}}})));
  std::signal(SIGPIPE, previous);
  ::close(leaky);
  ::close(high);

  pid_t main = 0;
  waitUntil([&] {
    for (const auto& name : namesIn("/proc")) {
      std::error_code ignored;
      const auto folder = fs::path("/proc") / name;
      if (fs::read_symlink(folder / "cwd", ignored) != directory) continue;
      if (contentOf(folder / "comm") == "sleep\n") main = std::stoi(name);
    }
    return main != 0 && namesIn(fmt::format("/proc/{}/fd", main)).size() == 3;
  });
  const auto state = contentOf(fmt::format("/proc/{}/status", main));
  EXPECT_THAT(state, HasSubstr("SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000"));
  EXPECT_EQ(::getsid(main), main);
  EXPECT_NE(::getsid(supervisorPid()), ::getsid(0));
  EXPECT_FALSE(fs::exists(fmt::format("/proc/{}/fd/{}", supervisorPid(), high)));
}

TEST_F(Processes, GetOneTermAndAGraceBeforeTheKill) {
  const auto process =
      start("trap 'echo term' TERM; echo $$ > main; echo up; while :; do sleep 0.01; done");
  const auto step = [&] { return must(destroyStep({"process", process.id})); };
  EXPECT_THAT(step().reason, HasSubstr(fmt::format("pid {} (sh)", pidIn("main"))));
  waitUntil([&] { return logOf(process).ends_with("term\n"); });
  EXPECT_EQ(step().state, Presence::Deleting);
  EXPECT_TRUE(isAlive(pidIn("main")));
  advanceClock(3s);
  waitUntil([&] { return step().state == Presence::Absent; });
  EXPECT_FALSE(isAlive(pidIn("main")));
}

TEST_F(Processes, DestroyEndsTheWholeTree) {
  start(kScatter);
  expectScatteredTreeIsDestroyed();
}

TEST_F(Processes, DestroyEndsATreeThatShedItsTag) {
  start(std::string("ulimit -S -w unlimited || ulimit -S -x unlimited") + kScatter);
  EXPECT_THAT(contentOf(fmt::format("/proc/{}/limits", pidIn("orphan"))),
              testing::ContainsRegex("file locks +unlimited"));
  expectScatteredTreeIsDestroyed();
}

TEST_F(Processes, DestroyEndsTheTreeOfAKilledSupervisor) {
  start(kScatter);
  killSupervisor();
  EXPECT_THAT(status(parts.back()).reason, StartsWith("lost its supervisor"));
  expectScatteredTreeIsDestroyed();
}

TEST_F(Processes, DestroyEndsTheTreeOfAStoppedSupervisor) {
  start(kScatter);
  ::kill(supervisorPid(), SIGSTOP);
  expectScatteredTreeIsDestroyed();
}

TEST_F(Processes, DestroySparesTheProcessesOfOtherResources) {
  const auto other = partsOf(running("echo up; exec sleep 60", {{"readyText", "up"}}), kOtherUid);
  createAll(other);
  start(kScatter);
  sweep();
  EXPECT_EQ(status(other.back()).state, Presence::Ready);
}

TEST_F(Processes, DestroySparesAReusedPid) {
  expectStrangerSurvivesAs([](supervisor::ProcessFacts stranger) {
    --stranger.start;
    return identityOf(stranger, *supervisor::bootId());
  });
}

TEST_F(Processes, DestroySparesTheSamePidAndStartOfAnotherBoot) {
  expectStrangerSurvivesAs([](const auto& stranger) { return identityOf(stranger, "earlier"); });
}

TEST_F(Processes, AMissingSupervisorIsNamedAndNothingIsMarked) {
  const auto copy = sandbox / "lib/bivy/plugins/local.so";
  fs::create_directories(copy.parent_path());
  fs::copy_file(builtPlugin(), copy);
  plugin = loadPlugin(copy);
  parts = partsOf(running("exit 0"));
  must(create(parts.front()));
  EXPECT_THAT(errorOf(create(parts.back())).message,
              StartsWith(sandbox / "libexec/bivy/bivy-supervisor is missing"));
  EXPECT_THAT(discover().found, SizeIs(1));
}

/// SIGKILL before each system call of some work. A trace stops twice for each.
class Crashes : public Processes {
 protected:
  void SetUp() override {
    auto config = running("echo $$ >> \"$0\"; echo up; exec sleep 60", {{"readyText", "up"}});
    config["processes"].at(0).at("command").as_array().emplace_back((sandbox / "starts").native());
    config["files"] = JsonObject{{"a/b", "text"}};
    parts = partsOf(config);
  }

  /// False once the work has ended before that stop.
  static bool killAtStop(int stop, const std::function<void()>& work) {
    const Child child([&] {
      if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) ::_exit(1);
      ::raise(SIGSTOP);
      work();
    });
    siginfo_t event{};
    ::waitid(P_PID, child.pid, &event, WEXITED | WSTOPPED | WNOWAIT);
    for (int stops = 0; stops < stop; ++stops) {
      if (!child.step()) return false;
    }
    return true;
  }

  void forEachCrashOfCreate(const std::function<void()>& recover) {
    int stop = 1;
    const auto createParts = [&] {
      for (const auto& part : parts) must(create(part));
    };
    for (; !HasFailure() && killAtStop(stop, createParts); stop += 2) {
      SCOPED_TRACE(fmt::format("killed at stop {}", stop));
      recover();
      sweepAndExpectNothing();
    }
    if (stop == 1) GTEST_SKIP() << "needs ptrace";
  }

  std::vector<pid_t> starts() const {
    std::istringstream pids(contentOf(sandbox / "starts"));
    return {std::istream_iterator<pid_t>(pids), {}};
  }

  void sweepAndExpectNothing() const {
    sweep();
    EXPECT_TRUE(!fs::exists(root) || fs::is_empty(root));
    for (const auto pid : starts()) EXPECT_FALSE(isAlive(pid));
    fs::remove(sandbox / "starts");
  }
};

TEST_F(Crashes, InCreateLeaveNothingThatDiscoverMisses) {
  forEachCrashOfCreate([] {});
}

TEST_F(Crashes, InCreateResumeWithNoDuplicate) {
  forEachCrashOfCreate([&] {
    for (const auto& part : parts) {
      if (status(part).state == Presence::Absent) must(create(part));
      EXPECT_EQ(settled(part).state, Presence::Ready);
    }
    EXPECT_EQ(contentOf(directory / "a/b"), "text");
    EXPECT_THAT(starts(), SizeIs(1));
  });
}

TEST_F(Crashes, InTheRemovalOfStorageLeaveNothingThatDiscoverMisses) {
  parts.pop_back();
  bool killed = true;
  for (int stop = 1; killed && !HasFailure(); stop += 2) {
    createAll(parts);
    killed = killAtStop(stop, [&] {
      must(destroyStep({"file", directory / "a/b"}));
      must(destroyStep({"directory", directory}));
    });
    sweepAndExpectNothing();
  }
}

}  // namespace
}  // namespace bivy::local
