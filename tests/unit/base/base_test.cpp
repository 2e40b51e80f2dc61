#include <bivy/credential_program.hpp>
#include <bivy/encoding.hpp>
#include <bivy/process.hpp>

#include <fcntl.h>
#include <gmock/gmock.h>

namespace bivy {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

Command shell(std::string script) { return {.argv = {"sh", "-c", std::move(script)}}; }

TEST(Encoding, PercentEncodesAllButTheUnreserved) {
  EXPECT_EQ(percentEncode("aZ9-._~ /+%\0\xff"s), "aZ9-._~%20%2F%2B%25%00%FF");
  EXPECT_EQ(percentEncode(std::string_view("unread").substr(0, 0)), "");
}

TEST(Encoding, HashesAndReadsDates) {
  EXPECT_EQ(sha256Hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(parseHttpDate("Fri, 02 Jan 2026 05:00:00 GMT"), parseTime("2026-01-02T05:00:00Z"));
  EXPECT_EQ(parseHttpDate(""), std::nullopt);
}

TEST(Encoding, AShellReadsAQuotedWordBack) {
  for (const auto* word : {"", "plain", "it's $HOME; `x` \\ \"y\"\n*"}) {
    EXPECT_EQ(captureOutput(shell("printf %s. " + shellQuote(word)), {}).value().output,
              word + "."s);
  }
  EXPECT_EQ(shellQuote("a/b"), "a/b");
  EXPECT_EQ(singleQuote("a/b"), "'a/b'");
}

TEST(Capture, PassesMoreThanAPipeHolds) {
  const std::string input(1 << 20, 'x');
  const auto captured =
      captureOutput(shell("tee /dev/stderr; exit 3"), {.input = input, .errors = true}).value();
  EXPECT_EQ(captured.status, 3);
  EXPECT_TRUE(captured.output == input && captured.errors == input);
}

TEST(Capture, EndsAProcessAtEachLimit) {
  const auto complaint = [](const char* script, const CaptureOptions& options) {
    const auto captured = captureOutput(shell(script), options);
    return !captured && captured.error().retryable() ? captured.error().message : "";
  };
  EXPECT_THAT(complaint("exec yes", {.maxOutputBytes = 100}), HasSubstr("over 100 bytes"));
  EXPECT_THAT(complaint("exec sleep 600 >&-", {.timeout = 50ms}), HasSubstr("within 50ms"));
  EXPECT_THAT(complaint("exec sleep 600", {.timeout = 1h, .cancelled = [] { return true; }}),
              HasSubstr("has not ended"));
}

TEST(Process, ADetachedOneHasASessionAndOnlyItsDescriptors) {
  const Fd null(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Fd inherited(::fcntl(null.get(), F_DUPFD, 50));
  auto command = shell(fmt::format(
      "test ! -e /proc/$$/fd/{} && test $(cut -d' ' -f6 /proc/$$/stat) = $$", inherited.get()));
  command.descriptors = {kNullDevice, kNullDevice, kNullDevice};
  EXPECT_EQ(runProcess(command), 1);
  command.detached = true;
  EXPECT_EQ(runProcess(command), 0);
}

TEST(Process, SaysWhyItCannotStart) {
  for (const bool detached : {false, true}) {
    const auto status = runProcess(
        {.argv = {"/nowhere"}, .detached = detached, .descriptors = std::vector(20, kNullDevice)});
    ASSERT_FALSE(status);
    EXPECT_THAT(status.error().message, HasSubstr("cannot run /nowhere: No such file"));
  }
}

TEST(Process, IsLookedForOnItsOwnPathUnlessItHandsOutCredentials) {
  const StringMap variables{{"PATH", "/nowhere"}};
  EXPECT_FALSE(runProcess({.argv = {"true"}, .environment = variables}));
  EXPECT_EQ(runCredentialProgram("it", {"printenv", "PATH"}, variables), "/nowhere\n");
}

}  // namespace
}  // namespace bivy
