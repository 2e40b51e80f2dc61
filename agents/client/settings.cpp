#include "agents/client/settings.hpp"

#include "core/host/address.hpp"
#include "core/manifest/settings_file.hpp"

namespace bivy::client {
namespace {

namespace fs = std::filesystem;
using cli::kServerFlags;
using cli::refusal;

struct ConfigFile {
  std::map<std::string, ServerOptions> contexts;
};
BOOST_DESCRIBE_STRUCT(ConfigFile, (), (contexts))

fs::path configPath() {
  constexpr const char* kFile = "bivy/config.yaml";
  if (const fs::path home = variable("XDG_CONFIG_HOME"); home.is_absolute()) return home / kFile;
  if (const fs::path home = variable("HOME"); !home.empty()) return home / ".config" / kFile;
  throw refusal("neither XDG_CONFIG_HOME nor HOME is set, so there are no contexts; pass --server");
}

ServerOptions relativeTo(const fs::path& folder, ServerOptions options) {
  for (const auto& each : kServerFlags) {
    auto& value = options.*each.member;
    if (each.namesFile() && !value.empty()) value = fs::absolute(folder / value);
  }
  return options;
}

ServerOptions readContext(const std::string& name) {
  const auto file = configPath();
  const auto bytes = readFile(file);
  if (!bytes) throw refusal("no context \"{}\": {}", name, bytes.error().message);
  constexpr std::string_view kSchema =
#include "schemas/client.schema.json.inc"
      ;
  const auto parsed = SettingsFile::parse(file, *bytes, kSchema);
  if (!parsed) throw cli::Refusal{{parsed.error().text()}};
  cli::refuseOn(parsed->problems());

  const auto contexts = fromJson<ConfigFile>(parsed->document.root).value().contexts;
  if (contexts.contains(name)) return relativeTo(file.parent_path(), contexts.at(name));
  throw refusal("{} has no context \"{}\"{}", file.string(), name,
                didYouMean(name, keysOf(contexts)));
}

/// Fills in what `options` lack. A token has one source, so the first that names any decides.
void fillFrom(ServerOptions& options, ServerOptions fallback) {
  if (!options.tokenFile.empty() || !options.oidcAudience.empty()) {
    fallback.tokenFile.clear();
    fallback.oidcAudience.clear();
  }
  for (const auto& each : kServerFlags) {
    if ((options.*each.member).empty()) options.*each.member = fallback.*each.member;
  }
}

void check(const ServerOptions& options) {
  if (const auto wrong = checkAddress(options.server); !wrong.empty()) {
    throw refusal("the server is \"{}\": {}", options.server, wrong);
  }
  if (options.clientCert.empty() != options.clientKey.empty()) {
    throw refusal("--client-cert and --client-key go together");
  }
  if (!options.tokenFile.empty() && !options.oidcAudience.empty()) {
    throw refusal("both a token file and an OIDC audience are set; leave only one");
  }
}

}  // namespace

Settings::Settings(const cli::Arguments& args) {
  const auto typed = relativeTo({}, args.serverFlags);
  const auto context = args.context.empty() ? ServerOptions() : readContext(args.context);
  options = typed;
  fillFrom(options, context);
  fillFrom(options, relativeTo({}, args.serverVariables));
  check(options);

  if (!args.context.empty()) typedFlags = allFlags = {"--context", args.context};
  for (const auto& each : kServerFlags) {
    const auto& value = options.*each.member;
    if (value.empty() || value == context.*each.member) continue;
    allFlags.insert(allFlags.end(), {each.flag, value});
    if (each.member == &ServerOptions::server || value == typed.*each.member) {
      typedFlags.insert(typedFlags.end(), {each.flag, value});
    }
  }
}

StringMap Settings::variables() const {
  StringMap variables;
  for (const auto& each : kServerFlags) {
    const auto& value = options.*each.member;
    if (!value.empty() || !variable(each.variable).empty()) variables[each.variable] = value;
  }
  return cli::backendVariables(std::move(variables));
}

}  // namespace bivy::client
