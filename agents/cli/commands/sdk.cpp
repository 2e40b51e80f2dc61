#include "agents/cli/app.hpp"
#include "agents/cli/commands/commands.hpp"
#include "core/manifest/names.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>

#include <fstream>

#include <unistd.h>

namespace bivy::cli {
namespace {

namespace fs = std::filesystem;

/// The name and text of each file in sdk/template, a project for a provider called acme.
constexpr std::pair<std::string_view, std::string_view> kTemplate[] = {
#include "agents/cli/template.inc"
};

void writeProject(const fs::path& directory, const std::string& name) {
  const auto upper = boost::replace_all_copy(boost::to_upper_copy(name), "-", "_");
  for (const auto& [file, text] : kTemplate) {
    const auto renamed = boost::replace_all_copy(std::string(text), "ACME", upper);
    std::ofstream stream(directory / file);
    stream << boost::replace_all_copy(renamed, "acme", name);
    stream.close();
    if (!stream) throw std::system_error(errno, std::generic_category());
    if (text.starts_with("#!")) {
      fs::permissions(directory / file, fs::status(directory).permissions() & fs::perms::all);
    }
  }
}

}  // namespace

int sdkNewCommand(App& app) {
  const auto& name = app.args.name;
  orRefuse(checkName(name));
  // The name also starts that of an environment variable.
  if (std::isalpha(name.front()) == 0) throw refusal("\"{}\" must start with a letter", name);
  if (fs::exists(fs::symlink_status(name))) {
    throw refusal("./{} exists; choose another name, or move it away", name);
  }

  // The project appears whole or not at all.
  const fs::path draft = fmt::format(".{}.{}", name, ::getpid());
  try {
    fs::create_directory(draft);
    writeProject(draft, name);
    fs::rename(draft, name);
  } catch (const std::system_error& error) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
    throw refusal("cannot write ./{}: {}", name, error.code().message());
  }

  if (const auto files = app.catalog.files(); files.contains(name)) {
    app.console.warning(
        fmt::format("{} is also called {}; the first one on the plugin path is used",
                    files.at(name).string(), name));
  }
  printLine(fmt::format(
      "Made the provider {0} in ./{0}. Its README.md says how to run and verify it. To start:\n\n"
      "  cd {0} && cmake -B build && cmake --build build && ctest --test-dir build",
      name));
  return kDone;
}

}  // namespace bivy::cli
