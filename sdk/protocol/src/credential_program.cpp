#include <bivy/credential_program.hpp>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

namespace bivy {
namespace {

constexpr Duration kProcessTimeout = 1min;
constexpr std::size_t kLongestOutput = 1 << 20;

std::vector<char*> pointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

std::vector<std::string> environmentWith(const StringMap& variables) {
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  for (char** ours = environ; ours != nullptr && *ours != nullptr; ++ours) {
    std::string entry = *ours;
    if (!variables.contains(entry.substr(0, entry.find('=')))) entries.push_back(std::move(entry));
  }
  return entries;
}

/// Returns 0 or an errno.
int spawn(std::vector<std::string> command, std::vector<std::string> environment, int output,
          pid_t& child) {
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  const int error = ::posix_spawnp(&child, command.at(0).c_str(), &files, nullptr,
                                   pointersTo(command).data(), pointersTo(environment).data());
  ::posix_spawn_file_actions_destroy(&files);
  return error;
}

/// No value if there is no end to it.
std::optional<std::string> readToEnd(int input) {
  const auto deadline = std::chrono::steady_clock::now() + kProcessTimeout;
  std::string text;
  std::array<char, 4096> buffer{};
  while (std::chrono::steady_clock::now() < deadline && text.size() < kLongestOutput) {
    pollfd watched{input, POLLIN};
    if (::poll(&watched, 1, 1000) <= 0) continue;
    const auto count = TEMP_FAILURE_RETRY(::read(input, buffer.data(), buffer.size()));
    if (count <= 0) return text;
    text.append(buffer.data(), count);
  }
  return std::nullopt;
}

}  // namespace

Result<std::string> runCredentialProgram(const std::string& source,
                                         std::vector<std::string> command,
                                         const StringMap& variables) {
  const auto failure = [](std::string message) {
    return Failure(Error{ErrorClass::Denied, std::move(message), true, kBadCredentials});
  };
  const auto notStarted = [&](int error) {
    return failure(fmt::format("cannot run {}: {}", source, std::strerror(error)));
  };
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return notStarted(errno);
  pid_t child = 0;
  const int error = spawn(std::move(command), environmentWith(variables), ends[1], child);
  ::close(ends[1]);
  auto output = readToEnd(ends[0]);
  ::close(ends[0]);
  if (error != 0) return notStarted(error);

  if (!output) ::kill(child, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  if (!output) return failure(source + " ran for over a minute, or printed too much");
  if (status == 0) return *std::move(output);
  return failure(fmt::format("{} failed with status {}", source,
                             WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)));
}

}  // namespace bivy
