// The hidden commands behind `man bivy` and the Tab key.

#include "agents/cli/app.hpp"
#include "agents/cli/commands/commands.hpp"
#include "agents/cli/syntax.hpp"

#include <span>
#include <sstream>

namespace bivy::cli {
namespace {

constexpr std::string_view kClosingSections = R"(.SH ENVIRONMENT
Besides the variables that stand in for options:
.TP
.B BIVY_PLUGIN_PATH
Directories with plugins, separated by colons.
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

/// Text that roff shows as it is.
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

void printOptions(const CommandSyntax& command) {
  for (const auto& option : command.options) {
    if (command.name != "bivy" && contains(option.flags, "--help")) continue;
    std::vector<std::string> term;
    if (!option.flags.empty()) term.push_back("\\fB" + roff(join(option.flags)) + "\\fR");
    if (!option.value.empty()) term.push_back("\\fI" + roff(option.value) + "\\fR");
    printLine(fmt::format(".TP\n{}\n{}.", join(term, " "), roff(option.help)));
    if (option.required) printLine("Required.");
    if (option.repeats) printLine("May be repeated.");
    if (!option.variable.empty()) printLine(fmt::format("Also \\fB{}\\fR.", option.variable));
  }
}

void printVerbatim(std::string_view text) {
  printLine(fmt::format(".EX\n{}\n.EE", roff(text.substr(0, text.find("\n\nSee `bivy --help`")))));
}

void printCommands(const CommandSyntax& parent, const std::string& path) {
  for (const auto& command : parent.commands) {
    const auto name = fmt::format("{} {}", path, command.name);
    printLine(fmt::format(".SS {}\n{}.", roff(name), roff(command.summary)));
    printOptions(command);
    if (!command.commands.empty()) {
      printCommands(command, name);
      continue;
    }
    printLine(".PP");
    printVerbatim(command.footer);
  }
}

/// What the words before the cursor come to.
struct Typed {
  const CommandSyntax* command = nullptr;
  /// Those of the command and of its parents.
  std::vector<const OptionSyntax*> flags;
  /// The flag whose value comes next.
  const OptionSyntax* awaiting = nullptr;
  std::size_t positionals = 0;
  /// Enough of them to find the store and the plugins.
  Arguments arguments;

  void enter(const CommandSyntax& entered) {
    command = &entered;
    for (const auto& option : entered.options) {
      if (!option.flags.empty()) flags.push_back(&option);
    }
  }

  void take(const std::string& word) {
    if (const auto* option = std::exchange(awaiting, nullptr)) {
      if (contains(option->flags, "--state")) arguments.state = word;
      if (contains(option->flags, "--namespace")) arguments.namespaceName = word;
      if (contains(option->flags, "--plugin-dir")) arguments.pluginDirectories.push_back(word);
    } else if (word.starts_with('-')) {
      const auto equals = word.find('=');
      for (const auto* flag : flags) {
        if (!contains(flag->flags, word.substr(0, equals))) continue;
        if (contains(flag->flags, "--all-namespaces")) arguments.allNamespaces = true;
        if (!flag->value.empty()) awaiting = flag;
      }
      if (awaiting != nullptr && equals != std::string::npos) take(word.substr(equals + 1));
    } else if (const auto named = std::ranges::find(command->commands, word, &CommandSyntax::name);
               named != command->commands.end()) {
      enter(*named);
    } else {
      ++positionals;
    }
  }

  /// The option that the word under the cursor is a value of, if any.
  const OptionSyntax* valued() const {
    if (awaiting != nullptr) return awaiting;
    std::size_t index = 0;
    for (const auto& option : command->options) {
      if (option.flags.empty() && (index++ == positionals || option.repeats)) return &option;
    }
    return nullptr;
  }
};

/// Words, and what each means.
using Offers = std::map<std::string, std::string>;

Offers valuesOf(const OptionSyntax& option, const Arguments& arguments) {
  Offers offers;
  App app(arguments);
  if (option.value == "PROVIDER") {
    for (const auto& [name, file] : app.catalog.files()) offers[name];
  } else if (option.value == "NAME" || option.value == "NAMESPACE") {
    const bool names = option.value == "NAME";
    auto& store = app.open(StoreAccess::Read).store;
    for (const auto& record : store.listLive(names ? app.namespaceFilter() : std::nullopt)) {
      offers[names ? record.name() : record.namespaceName()] =
          names ? enumName(record.phase()) : "";
    }
  } else if (option.value.find('|') != std::string::npos) {
    std::istringstream choices(option.value);
    for (std::string choice; std::getline(choices, choice, '|');) offers[choice];
  }
  return offers;
}

}  // namespace

int manualCommand(App& /*app*/) {
  const auto syntax = commandLineSyntax();
  printLine(fmt::format(R"(.TH BIVY 1 "" "bivy {}" "User Commands"
.SH NAME
bivy \- make short\-lived cloud test environments, and leave nothing behind
.SH SYNOPSIS
.B bivy
.RI [ OPTION ...] " COMMAND " [ ARGUMENT ...]
.SH DESCRIPTION
{}
Nothing prompts.
Results go to standard output; progress and errors go to standard error.
.PP)",
                        BIVY_VERSION, roff(syntax.summary)));
  printVerbatim(syntax.footer);
  printLine(".SH OPTIONS\nThese may stand before or after the command.");
  printOptions(syntax);
  printLine(".SH COMMANDS");
  printCommands(syntax, syntax.name);
  printLine(kClosingSections);
  return kDone;
}

/// Takes the words after `bivy`, up to the one under the cursor. Prints `:files`, `:directories`,
/// or for each candidate a line with the word, a tab and its meaning.
int completeCommand(App& app) {
  const std::span words(app.args.commandLine);
  if (words.empty()) return kDone;
  const auto syntax = commandLineSyntax();
  Typed typed{.arguments = app.args};
  typed.enter(syntax);
  for (const auto& word : words.first(words.size() - 1)) {
    if (word == "--") {
      printLine(":files");
      return kDone;
    }
    typed.take(word);
  }

  Offers offers;
  if (typed.awaiting == nullptr && words.back().starts_with('-')) {
    for (const auto* option : typed.flags) {
      for (const auto& flag : option->flags) offers[flag] = option->help;
    }
  } else if (const auto* option = typed.valued()) {
    if (option->value == "FILE") printLine(":files");
    if (option->value == "DIR") printLine(":directories");
    offers = valuesOf(*option, typed.arguments);
  } else {
    for (const auto& command : typed.command->commands) offers[command.name] = command.summary;
  }
  for (const auto& [word, meaning] : offers) {
    if (word.starts_with(words.back())) printLine(printable(word) + '\t' + meaning);
  }
  return kDone;
}

}  // namespace bivy::cli
