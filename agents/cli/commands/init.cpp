#include "agents/cli/app.hpp"
#include "agents/cli/commands/commands.hpp"

#include <cstdio>
#include <cstring>

namespace bivy::cli {
namespace {

constexpr std::pair<std::string_view, std::string_view> kStarters[] = {
#include "agents/cli/starters.inc"
};

/// Returns a manifest that names the required fields of a provider that does not come with bivy.
std::string starterFromSchema(const Description& provider) {
  const auto required =
      fromJson<Words>(valueAt(provider.configSchema, "/required")).value_or(Words());
  auto text = fmt::format(
      "# {}\n# `bivy plugins {}` describes every field.\napiVersion: {}\nkind: Resource\n"
      "metadata:\n  name: test\nspec:\n  provider: {}\n  ttl: 4h    # it is destroyed after this\n"
      "  config:{}\n",
      printable(provider.summary), provider.name, kApiVersion, provider.name,
      required.empty() ? " {}" : "");
  for (const auto& field : required) {
    const auto about =
        textAt(provider.configSchema, fmt::format("/properties/{}/description", field));
    text += fmt::format("    {}:    # required. {}\n", printable(field), printable(about));
  }
  return text;
}

std::string starterFor(App& app, const std::string& name) {
  for (const auto& [provider, text] : kStarters) {
    if (provider == name) return std::string(text);
  }
  auto known = keysOf(app.catalog.files());
  if (contains(known, name))
    return starterFromSchema(orRefuse(app.catalog.find(name))->description());
  known.emplace_back("pool");
  const auto hint = didYouMean(name, known);
  throw refusal("unknown provider \"{}\"{}", name,
                hint.empty() ? "; choose one of " + join(known) : hint);
}

}  // namespace

int initCommand(App& app) {
  const auto text = starterFor(app, app.args.name);
  const auto path = app.args.target.empty() ? app.args.name + ".yaml" : app.args.target;
  if (path == "-") {
    printText(text);
    return kDone;
  }
  // With `x`, a file that exists is never opened.
  auto* file = std::fopen(path.c_str(), "wx");
  if (file == nullptr && errno == EEXIST)
    throw refusal("{} exists; name another file with -f", path);
  if (file == nullptr) throw refusal("cannot write {}: {}", path, std::strerror(errno));
  const bool written = std::fputs(text.c_str(), file) >= 0;
  if (std::fclose(file) != 0 || !written) {
    const std::string cause = std::strerror(errno);
    std::remove(path.c_str());
    throw refusal("cannot write {}: {}", path, cause);
  }
  printLine(printable(
      fmt::format("Wrote {}. Edit it, then run: bivy plan -f {}", path, shellQuote(path))));
  return kDone;
}

}  // namespace bivy::cli
