// These hidden commands serve `man bivy` and the Tab key.

#include "agents/cli/app.hpp"
#include "agents/cli/command_line.hpp"
#include "agents/cli/commands/commands.hpp"

#include <boost/algorithm/string/erase.hpp>

namespace bivy::cli {
namespace {

constexpr std::string_view kClosingSections = R"(.SH ENVIRONMENT
Besides the variables that stand in for options:
.TP
.B BIVY_PLUGIN_PATH
Directories with plugins, separated by colons.
.TP
.B BIVY_TOKEN
The token with which to log in to a server.
.TP
.B SSL_CERT_FILE
The certificates to trust in place of the system's.
.TP
.B NO_COLOR
Turns colour off.
.PP
Credentials come from each cloud's usual variables and files,
and are never stored.
.SH SEE ALSO
.BR bivyd (8),
and the manual in
.I share/doc/bivy
under the prefix that bivy is installed in.)";

/// Escapes text so that roff shows it as it is.
std::string roff(std::string_view text) {
  static const std::map<char, std::string_view> kEscapes{
      {'\\', "\\e"}, {'-', "\\-"}, {'\'', "\\(aq"}, {'`', "\\(ga"}};
  std::string escaped;
  for (const char c : text) {
    if (c == '.' && (escaped.empty() || escaped.ends_with('\n'))) escaped += "\\&";
    const auto escape = kEscapes.find(c);
    escaped += escape == kEscapes.end() ? std::string_view(&c, 1) : escape->second;
  }
  return escaped;
}

std::vector<std::string> flagsOf(const CLI::Option& option) {
  std::vector<std::string> flags;
  for (const auto& name : option.get_snames()) flags.push_back('-' + name);
  for (const auto& name : option.get_lnames()) flags.push_back("--" + name);
  return flags;
}

std::vector<const CLI::App*> visibleCommands(const CLI::App& parent) {
  return parent.get_subcommands([](const CLI::App* each) { return !each->get_group().empty(); });
}

void printOptions(const CLI::App& command) {
  for (const auto* option : command.get_options()) {
    if (option == command.get_help_ptr() && command.get_parent() != nullptr) continue;
    std::vector<std::string> term;
    if (option->nonpositional()) term.push_back("\\fB" + roff(join(flagsOf(*option))) + "\\fR");
    const bool takesValue = option->get_items_expected_max() > 0;
    const auto value = option->nonpositional() ? option->get_type_name() : option->get_name();
    if (takesValue) term.push_back("\\fI" + roff(value) + "\\fR");
    printLine(fmt::format(".TP\n{}\n{}.", join(term, " "), roff(option->get_description())));
    if (option->get_required()) printLine("Required.");
    const bool takesAll = option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll;
    if (takesValue && (takesAll || option->get_expected_max() > 1)) printLine("May be repeated.");
    if (!option->get_envname().empty()) printLine("Also \\fB" + option->get_envname() + "\\fR.");
  }
}

void printExamples(const CLI::App& command) {
  printLine(fmt::format(".PP\n.EX\n{}\n.EE",
                        roff(boost::erase_last_copy(command.get_footer(), kHelpEnding))));
}

void printCommands(const CLI::App& parent, const std::string& path) {
  for (const auto* command : visibleCommands(parent)) {
    const auto name = fmt::format("{} {}", path, command->get_name());
    printLine(fmt::format(".SS {}\n{}.", roff(name), roff(command->get_description())));
    printOptions(*command);
    visibleCommands(*command).empty() ? printExamples(*command) : printCommands(*command, name);
  }
}

/// The words that could be typed, each with its meaning.
using Candidates = StringMap;

/// Files and directories are left to the shell, which is told so at once.
Candidates valuesOf(const Completion& completion, const Arguments& typed, MakeBackend makeBackend) {
  Candidates values;
  App app(typed, makeBackend);
  switch (completion.kind) {
    case Completion::Choices:
      for (const auto& choice : completion.choices) values[choice];
      break;
    case Completion::Files:
    case Completion::Directories:
      printLine(completion.kind == Completion::Files ? ":files" : ":directories");
      break;
    case Completion::Providers:
      for (const auto& [name, file] : app.backend().providerFiles()) values[name];
      break;
    case Completion::Resources:
      app.open(StoreAccess::Read);
      for (const auto& each : app.listLive(app.namespaceFilter())) {
        values[each.name()] = enumName(each.phase());
      }
      break;
    case Completion::Pools:
      for (const auto& each : app.open(StoreAccess::Read).pools().list(app.namespaceName())) {
        values[each.name] = fmt::format("{} ready", each.ready);
      }
      break;
    case Completion::Namespaces:
      app.open(StoreAccess::Read);
      for (const auto& each : app.listLive(std::nullopt)) {
        values[each.namespaceName()];
      }
  }
  return values;
}

/// Parses the words with a placeholder for the last one, and sees which option receives that.
Candidates candidatesFor(std::vector<std::string> words, Arguments typed, MakeBackend makeBackend) {
  constexpr const char* kCursor = "<cursor>";
  const bool startsFlag = std::exchange(words.back(), kCursor).starts_with('-');
  CommandLine line(typed);
  try {
    line.app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError&) {  // NOLINT(bugprone-empty-catch): the line is not finished.
  }

  const CLI::App* command = &line.app;
  while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
  Candidates candidates;
  for (const auto* each = command; each != nullptr; each = each->get_parent()) {
    for (const auto* option : each->get_options()) {
      if (contains(option->results(), kCursor) && (option->nonpositional() || !startsFlag)) {
        return valuesOf(line.completions[option], typed, makeBackend);
      }
      if (!startsFlag) continue;
      for (const auto& flag : flagsOf(*option)) candidates.emplace(flag, option->get_description());
    }
  }
  for (const auto* each : visibleCommands(*command)) {
    candidates[each->get_name()] = each->get_description();
  }
  return candidates;
}

}  // namespace

int manualCommand(App& /*app*/) {
  Arguments unused;
  const CommandLine line(unused);
  printLine(fmt::format(R"(.TH BIVY 1 "" "bivy {}" "User Commands"
.SH NAME
bivy \- make short\-lived cloud test environments, and leave nothing behind
.SH SYNOPSIS
.B bivy
.RI [ OPTION ...] " COMMAND " [ ARGUMENT ...]
.SH DESCRIPTION
{}
Nothing prompts.
Results go to standard output; progress and errors go to standard error.)",
                        BIVY_VERSION, roff(line.app.get_description())));
  printExamples(line.app);
  printLine(".SH OPTIONS\nThese may stand before or after the command.");
  printOptions(line.app);
  printLine(".SH COMMANDS");
  printCommands(line.app, line.app.get_name());
  printLine(kClosingSections);
  return kDone;
}

/// Takes the words after `bivy`, up to the one under the cursor. Prints `:files`, `:directories`,
/// or for each candidate a line with the word, a tab and its meaning.
int completeCommand(App& app) {
  const auto& words = app.args.commandLine;
  if (words.empty()) return kDone;
  if (std::find(words.begin(), words.end() - 1, "--") != words.end() - 1) {
    printLine(":files");
    return kDone;
  }
  for (const auto& [word, meaning] : candidatesFor(words, app.args, app.makeBackend)) {
    if (word.starts_with(words.back())) printLine(printable(word) + '\t' + meaning);
  }
  return kDone;
}

}  // namespace bivy::cli
