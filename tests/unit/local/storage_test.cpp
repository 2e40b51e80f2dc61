// Plans, the root, marks, the directory and its files.

#include "tests/unit/local/fixture.hpp"

#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <array>
#include <cstdlib>
#include <future>

namespace bivy::local {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

JsonObject parse(std::string_view config) { return must(parseJson(config)).as_object(); }

JsonObject withFile(const std::string& path, const std::string& text = "text") {
  return {{"files", JsonObject{{path, text}}}};
}

/// Runs `work` on a thread that file permissions bind, even if the tests run as root.
void withoutPrivileges(const std::function<void()>& work) {
  std::async(std::launch::async, [&] {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    std::array<__user_cap_data_struct, 2> none{};
    ASSERT_EQ(::syscall(SYS_capset, &header, none.data()), 0);
    work();
  }).get();
}

using Planning = LocalTest;

TEST_F(Planning, AnEmptyConfigIsOneDirectory) {
  const auto planned = must(plan({}));
  ASSERT_THAT(planned.parts, SizeIs(1));
  EXPECT_EQ(planned.outputs, (JsonObject{{"directory", partOutput("directory", "id")}}));
  EXPECT_FALSE(fs::exists(root));
}

TEST_F(Planning, ProcessesNeedEveryFileAndOnlyListenersHaveAPort) {
  const auto planned = must(plan(parse(R"({"files": {"a/b": ""}, "processes": [
      {"name": "web", "command": ["${site.directory}/run"], "listen": true},
      {"name": "job", "command": ["run"]}]})")));
  EXPECT_THAT(planned.parts.back().needs, ElementsAre("directory", "file/a/b"));
  EXPECT_EQ(planned.outputs.at("webPort"), partOutput("process/web", "port"));
  EXPECT_EQ(planned.outputs.at("jobLog"), partOutput("process/job", "log"));
  EXPECT_FALSE(planned.outputs.contains("jobPort"));
}

TEST_F(Planning, RefusesPathsThatAreNotPlainlyInside) {
  for (const auto& path : std::vector<std::string>{"",
                                                   "/etc/x",
                                                   "..",
                                                   "a/../../b",
                                                   "./a",
                                                   "a//b",
                                                   "a/",
                                                   {"a\0b", 3},
                                                   std::string(256, 'x')}) {
    EXPECT_EQ(errorOf(plan(withFile(path))).field, "files." + path);
  }
  EXPECT_TRUE(plan(withFile("..a/.b/c d")));
}

TEST_F(Planning, NamesTheFieldOfAMistake) {
  const StringMap mistakes{
      {"files.a", R"({"files": {"a": "", "a.txt": "", "a/b": ""}})"},
      {"processes[0].command", R"({"processes": [{"name": "a", "command": [""]}]})"},
      {"processes[0].env.A=B",
       R"({"processes": [{"name": "a", "command": ["x"], "env": {"A=B": ""}}]})"},
      {"processes[0].env.PORT",
       R"({"processes": [{"name": "a", "command": ["x"], "listen": true, "env": {"PORT": "1"}}]})"},
      {"processes[1].name",
       R"({"processes": [{"name": "a", "command": ["x"]}, {"name": "a", "command": ["x"]}]})"}};
  for (const auto& [field, config] : mistakes) EXPECT_EQ(errorOf(plan(parse(config))).field, field);
}

using Roots = LocalTest;

TEST_F(Roots, OnlyAccessCanNameOne) {
  const auto description = must(call(plugin->describe, DescribeRequest{}));
  EXPECT_THAT(description.scopeKeys, ElementsAre("root"));
  EXPECT_FALSE(description.configSchema.at("properties").as_object().contains("root"));
}

TEST_F(Roots, AccessOutranksTheEnvironment) {
  ::unsetenv("BIVY_LOCAL_ROOT");
  ::setenv("XDG_DATA_HOME", sandbox.c_str(), 1);
  EXPECT_EQ(must(scopeFor({})).access.at("root"), sandbox / "bivy-local");
  ::setenv("BIVY_LOCAL_ROOT", outside.c_str(), 1);
  EXPECT_EQ(must(scopeFor({})).access.at("root"), outside);
  EXPECT_EQ(must(scopeFor(scope.access)), scope);
}

TEST_F(Roots, EverySpellingIsOneScopeBeforeAndAfterItExists) {
  fs::create_directory_symlink(sandbox, outside / "link");
  const StringMap access{{"root", outside / "link/./root/"}};
  EXPECT_EQ(must(scopeFor(access)), scope);
  createAll(partsOf({}));
  EXPECT_EQ(must(scopeFor(access)), scope);
}

TEST_F(Roots, RefusesOneThatOthersCanWrite) {
  fs::permissions(outside, fs::perms::all);
  EXPECT_THAT(errorOf(scopeFor({{"root", outside}})).message, HasSubstr("other users can write"));
}

TEST_F(Roots, RefusesOneThatAnotherUserOwns) {
  if (::chown(outside.c_str(), ::geteuid() + 1, -1) != 0) GTEST_SKIP() << "needs root";
  EXPECT_THAT(errorOf(scopeFor({{"root", outside}})).message, HasSubstr("belongs to user"));
}

TEST_F(Roots, LookingMakesNothing) {
  EXPECT_THAT(discover().found, IsEmpty());
  EXPECT_EQ(status(partsOf({}).front()).state, Presence::Absent);
  EXPECT_EQ(must(destroyStep({"directory", directory})).state, Presence::Absent);
  EXPECT_FALSE(fs::exists(root));
}

TEST_F(Roots, AnUnreadableOneIsNotEmpty) {
  createAll(partsOf({}));
  fs::permissions(root, fs::perms::none);
  withoutPrivileges([&] {
    EXPECT_EQ(errorOf(call(plugin->discover, DiscoverRequest{scope})).class_, ErrorClass::Denied);
  });
  fs::permissions(root, fs::perms::owner_read);
  withoutPrivileges([&] { EXPECT_THAT(discover().unlisted, testing::Not(IsEmpty())); });
  fs::permissions(root, fs::perms::owner_all);
}

using Marks = LocalTest;

TEST_F(Marks, IdsAgreeAndLeadToAnEmptyRoot) {
  std::vector<ObjectRef> made;
  for (
      const auto& part : partsOf(parse(
          R"({"files": {"a/b": ""}, "processes": [{"name": "job", "command": ["sleep", "60"]}]})"))) {
    made.push_back({part.kind, must(create(part)).id});
    EXPECT_EQ(status(part).id, made.back().id);
    EXPECT_EQ(must(create(part)).id, made.back().id);
  }
  const auto found = discover().found;
  ASSERT_THAT(found, SizeIs(3));
  for (int i = 0; i < 3; ++i) EXPECT_EQ((ObjectRef{found[i].kind, found[i].id}), made[i]);
  EXPECT_THAT(found[0].after, ElementsAre(ObjectRef{"process"}, ObjectRef{"file"}));
  EXPECT_THAT(found[1].after, ElementsAre(ObjectRef{"process"}));
  sweep();
  EXPECT_THAT(namesIn(root), IsEmpty());
}

TEST_F(Marks, OneUidCannotReachAnother) {
  createAll(partsOf({}));
  const auto other = createAll(partsOf({}, kOtherUid));
  EXPECT_THAT(discover(std::nullopt).found, SizeIs(2));
  destroy({"directory", other.id});
  sweep();
  EXPECT_TRUE(fs::exists(other.id));
}

TEST_F(Marks, WhatIsNotOursIsLeftAlone) {
  createAll(partsOf({}, kOtherUid));
  writeFile(directory / "theirs", "");
  writeFile(root / "notes.mark", "");
  fs::create_symlink("elsewhere", root / "link.mark");

  const auto parts = partsOf(withFile("a"));
  EXPECT_EQ(status(parts[0]).state, Presence::Foreign);
  EXPECT_EQ(errorOf(create(parts[0])).class_, ErrorClass::Conflict);
  EXPECT_TRUE(errorOf(create(parts[1])).refused);
  destroy({"directory", directory});
  destroy({"file", directory / "theirs"});
  EXPECT_THAT(discover(std::nullopt).unlisted, IsEmpty());
  sweep(std::nullopt);
  EXPECT_THAT(namesIn(root), ElementsAre(shortUid(kUid), "link.mark", "notes.mark"));
  EXPECT_THAT(namesIn(directory), ElementsAre("theirs"));
}

TEST_F(Marks, ANewerOrDamagedOneIsReportedAndUntouched) {
  createAll(partsOf({}));
  const auto mark = directory.native() + ".mark";
  for (const auto& [text, complaint] :
       StringMap{{"bivy-mark 2 {}", "newer bivy"}, {"bivy-mark 1 {", "damaged"}}) {
    fs::remove(mark);
    fs::create_symlink(text, mark);
    EXPECT_THAT(discover().unlisted.at(0).error.message, HasSubstr(complaint));
    EXPECT_THAT(discover(kOtherUid).unlisted, IsEmpty());
    EXPECT_FALSE(destroyStep({"directory", directory}));
    EXPECT_EQ(fs::read_symlink(mark), text);
    EXPECT_TRUE(fs::exists(directory));
  }
}

TEST_F(Marks, OneWithoutItsPartIsAbsentYetListedAndCanBeTakenOver) {
  for (auto part : partsOf(withFile("a"))) {
    const auto id = must(create(part)).id;
    fs::remove(id);
    EXPECT_EQ(status(part).state, Presence::Absent);
    EXPECT_EQ(discover().found.back().id, id);
    ++part.mark.attempt;
    EXPECT_EQ(must(create(part)).state, Presence::Ready);
    EXPECT_EQ(discover().found.back().mark.attempt, 2);
  }
}

TEST_F(Marks, AnEarlierAttemptIsNotMistakenForThisOne) {
  auto part = partsOf({}).front();
  must(create(part));
  ++part.mark.attempt;
  EXPECT_EQ(status(part).state, Presence::Absent);
  EXPECT_EQ(errorOf(create(part)).class_, ErrorClass::Conflict);
}

TEST_F(Marks, RetagRewritesTheTermsAndRevivesNothing) {
  const auto part = partsOf({}).front();
  RetagRequest request{scope, part.kind, must(create(part)).id, part.mark};
  request.mark.terms = Terms{Time(1000h), true, {{"team", "a \"b\""}}};
  fs::create_symlink("left by a kill", directory.native() + ".next");
  EXPECT_FALSE(must(call(plugin->retag, request)).absent);
  EXPECT_EQ(discover().found.at(0).mark, request.mark);

  sweep();
  EXPECT_TRUE(must(call(plugin->retag, request)).absent);
  EXPECT_THAT(namesIn(root), IsEmpty());
}

class Files : public LocalTest {
 protected:
  void expectSweepSparesOutside() {
    sweep();
    EXPECT_THAT(namesIn(root), IsEmpty());
    EXPECT_THAT(namesIn(outside), ElementsAre("precious.txt"));
  }

  void swapForLinkToOutside(const fs::path& folder) {
    fs::remove_all(folder);
    fs::create_directory_symlink(outside, folder);
  }
};

TEST_F(Files, AreAllThatThePrivateDirectoryHolds) {
  const std::string text("one\0two\n", 8);
  createAll(partsOf(withFile("a/b/c.txt", text)));
  EXPECT_EQ(contentOf(directory / "a/b/c.txt"), text);
  EXPECT_THAT(namesIn(directory), ElementsAre("a"));
  EXPECT_EQ(fs::status(directory).permissions(), fs::perms::owner_all);
}

TEST_F(Files, OneCanGiveWayToAnotherWhileTheRestStay) {
  createAll(partsOf(withFile("kept")));
  destroy({"file", createAll(partsOf(withFile("a/b"))).id});
  createAll(partsOf(withFile("a")));
  EXPECT_THAT(namesIn(directory), ElementsAre("a", "kept"));
}

TEST_F(Files, DestroyFollowsNoSymlinkInTheDirectory) {
  createAll(partsOf(withFile("a")));
  fs::remove(directory / "a");
  fs::create_symlink(outside / "precious.txt", directory / "a");
  swapForLinkToOutside(directory / "link");
  expectSweepSparesOutside();
}

TEST_F(Files, NothingFollowsASymlinkInPlaceOfAParent) {
  createAll(partsOf(withFile("a/precious.txt")));
  swapForLinkToOutside(directory / "a");
  EXPECT_FALSE(create(partsOf(withFile("a/new")).back()));
  expectSweepSparesOutside();
}

TEST_F(Files, NothingFollowsASymlinkInPlaceOfTheDirectory) {
  const auto parts = partsOf(withFile("precious.txt"));
  createAll(parts);
  swapForLinkToOutside(directory);
  EXPECT_EQ(status(parts.front()).state, Presence::Failed);
  EXPECT_FALSE(create(partsOf(withFile("new")).back()));
  expectSweepSparesOutside();
}

TEST_F(Files, ReadOnlyFoldersGoToo) {
  createAll(partsOf(withFile("a/b")));
  writeFile(directory / "cache/sealed/entry", "");
  fs::permissions(directory / "cache/sealed", fs::perms::none);
  for (const char* folder : {"a", "cache", "."}) {
    fs::permissions(directory / folder, fs::perms::owner_read | fs::perms::owner_exec);
  }
  withoutPrivileges([&] { expectSweepSparesOutside(); });
}

TEST_F(Files, ATreeDeeperThanTheDescriptorLimitGoes) {
  createAll(partsOf({}));
  auto bottom = directory;
  for (int depth = 0; depth < 300; ++depth) bottom /= "d";
  writeFile(bottom / "file", "");
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few{100, before.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &few);
  expectSweepSparesOutside();
  ::setrlimit(RLIMIT_NOFILE, &before);
}

TEST_F(Files, AMountIsNamedAndNotEntered) {
  createAll(partsOf({}));
  const auto mountPoint = directory / "mounted";
  fs::create_directory(mountPoint);
  writeFile(directory / "other", "");
  if (::unshare(CLONE_NEWNS) != 0 ||
      ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      ::mount(outside.c_str(), mountPoint.c_str(), nullptr, MS_BIND, nullptr) != 0) {
    GTEST_SKIP() << "needs a mount namespace of its own";
  }
  const auto error = errorOf(destroyStep({"directory", directory}));
  EXPECT_EQ(error.class_, ErrorClass::InUse);
  EXPECT_THAT(error.holders, ElementsAre(ObjectRef{"mount", mountPoint}));
  EXPECT_THAT(namesIn(directory), ElementsAre("mounted"));
  ::umount(mountPoint.c_str());
  expectSweepSparesOutside();
}

}  // namespace
}  // namespace bivy::local
