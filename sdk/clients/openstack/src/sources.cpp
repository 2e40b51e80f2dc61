#include "sdk/clients/openstack/src/sources.hpp"

#include <bivy/openstack/reply.hpp>
#include <bivy/openstack/settings.hpp>
#include <bivy/yaml.hpp>

#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

namespace bivy::openstack {
namespace {

namespace fs = std::filesystem;

/// Older names of settings, and the ones that replaced them.
constexpr std::array<std::pair<const char*, const char*>, 4> kAliases{
    {{"tenant_id", "project_id"},
     {"tenant_name", "project_name"},
     {"endpoint_type", "interface"},
     {"auth_token", "token"}}};

struct Region {
  std::string name;
  StringMap values;
};

/// What one or more files say about a cloud.
struct Entry {
  StringMap values;
  std::vector<Region> regions;

  bool namesRegion() const { return !regions.empty() || values.contains("region_name"); }
};

void renameAliases(StringMap& values) {
  for (const auto& [old, current] : kAliases) {
    if (values.contains(old)) values.emplace(current, values.at(old));
  }
}

/// Returns the first `stem`.yaml in the places where the openstack command looks, or "".
fs::path findFile(const std::string& stem) {
  std::vector<fs::path> folders{"."};
  if (const char* config = std::getenv("XDG_CONFIG_HOME")) {
    folders.push_back(fs::path(config) / "openstack");
  }
  if (const char* home = std::getenv("HOME")) {
    folders.push_back(fs::path(home) / ".config/openstack");
  }
  folders.emplace_back("/etc/xdg/openstack");
  folders.emplace_back("/etc/openstack");
  for (const auto& folder : folders) {
    for (const char* extension : {".yaml", ".yml", ".json"}) {
      std::error_code unreadable;
      if (auto file = folder / (stem + extension); fs::exists(file, unreadable)) return file;
    }
  }
  return {};
}

/// Returns the scalars of an entry and of its `auth`. A list counts as its first item.
StringMap flatten(const Object& entry) {
  StringMap values;
  for (const auto& members : {entry.members(), entry.child("auth").members()}) {
    for (const auto& [key, value] : members) {
      std::string name(key);
      std::ranges::replace(name, '-', '_');
      const auto* list = value.if_array();
      auto text = textOf(list != nullptr && !list->empty() ? list->front() : value);
      if (!text.empty()) values[name] = std::move(text);
    }
  }
  renameAliases(values);
  return values;
}

/// Returns nothing if an item is neither a name, nor a `name` with `values`.
std::optional<std::vector<Region>> regionsIn(const Json& listed) {
  std::vector<Region> regions;
  for (const auto& item : listed.is_array() ? listed.get_array() : JsonArray(1, listed)) {
    const Object region(item);
    const auto name = item.is_object() ? region.text("name") : textOf(item);
    if (name.empty() || region.members().size() > (region.has("values") ? 2U : 1U)) return {};
    regions.push_back({name, flatten(region.child("values"))});
  }
  return regions;
}

/// Returns the entry `name` under `section` of a file, or an empty entry.
Result<Entry> readEntry(const fs::path& file, const char* section, const std::string& name) {
  if (file.empty()) return Entry{};
  const auto document = readLoginFile(file);
  if (!document) return badCredentials("{}", document.error().message);
  const auto written = Object(document->root).child(section).child(name);
  Entry entry{flatten(written)};

  const auto* listed = written.members().if_contains("regions");
  if (listed != nullptr && !listed->is_null()) {
    const auto regions = regionsIn(*listed);
    if (!regions) {
      const auto path = memberPath(memberPath(section, name), "regions");
      return badCredentials(
          "{}:{}: {}: each item must be a region's name, or have a `name` and put "
          "that region's settings under `values`",
          file.string(), document->positionOf(path).line, path);
    }
    entry.regions = *regions;
  } else if (const auto names = valueOf(entry.values, "region_name");
             names.find(',') != std::string::npos) {
    // This setting is an older way to write `regions`.
    std::vector<std::string> each;
    boost::split(each, names, [](char c) { return c == ','; });
    for (const auto& region : each) entry.regions.push_back({boost::trim_copy(region)});
    entry.values.erase("region_name");
  }
  return entry;
}

Entry overlay(Entry top, Entry bottom) {
  top.values.merge(bottom.values);
  if (top.regions.empty()) top.regions = std::move(bottom.regions);
  return top;
}

/// Returns an empty entry if the cloud has no profile, or can do without it.
Result<Entry> readProfile(const std::string& cloud, const Entry& own) {
  // `cloud` is the older name of `profile`.
  const auto name = valueOf(own.values, own.values.contains("profile") ? "profile" : "cloud");
  if (name.empty()) return Entry{};
  const auto file = findFile("clouds-public");
  auto profile = BIVY_TRY(readEntry(file, "public-clouds", name));
  const auto hasUrl = [](const auto& each) { return each.values.contains("auth_url"); };
  if (!profile.values.empty() || !profile.regions.empty() || hasUrl(own) ||
      std::ranges::any_of(own.regions, hasUrl)) {
    return profile;
  }
  return badCredentials(
      "the cloud \"{}\" has the profile \"{}\", {}. bivy has no built-in profiles and fetches "
      "none; add it there, or give the cloud an `auth_url`",
      cloud, name,
      file.empty() ? "but there is no clouds-public.yaml in ~/.config/openstack"
                   : fmt::format("which {} lacks under `public-clouds`", file.string()));
}

/// An empty result leaves the choice to the catalog. `variable` is `OS_REGION_NAME`.
std::string defaultRegion(const Entry& own, const Entry& profile, const std::string& variable) {
  const bool pinned = own.regions.empty() && own.namesRegion();
  if (!pinned && !variable.empty()) return variable;
  const auto& source = own.namesRegion() ? own : profile;
  if (source.values.contains("region_name")) return source.values.at("region_name");
  return source.regions.empty() ? "" : source.regions.front().name;
}

}  // namespace

StringMap readVariables() {
  StringMap values;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const auto equals = text.find('=');
    if (!text.starts_with("OS_") || equals == std::string::npos || equals + 1 == text.size()) {
      continue;
    }
    values[lowerCase(text.substr(3, equals - 3))] = text.substr(equals + 1);
  }
  renameAliases(values);
  return values;
}

Result<StringMap> readCloud(const std::string& cloud, const std::string& region,
                            const StringMap& variables) {
  const auto fileFor = [&](const std::string& stem, const std::string& variable) {
    return variables.contains(variable) ? fs::path(variables.at(variable)) : findFile(stem);
  };
  const auto clouds = fileFor("clouds", "client_config_file");
  auto plain = BIVY_TRY(readEntry(clouds, "clouds", cloud));
  auto secure = BIVY_TRY(readEntry(fileFor("secure", "client_secure_file"), "clouds", cloud));
  const auto own = overlay(std::move(secure), std::move(plain));
  if (own.values.empty() && own.regions.empty()) {
    return badCredentials(
        "{}", clouds.empty()
                  ? fmt::format("there is no clouds.yaml to find the cloud \"{}\" in; put one in "
                                "~/.config/openstack, or name it in OS_CLIENT_CONFIG_FILE",
                                cloud)
                  : fmt::format("{} has no cloud \"{}\"", clouds.string(), cloud));
  }
  const auto profile = BIVY_TRY(readProfile(cloud, own));

  // The variables were meant for the cloud that they select, and go to no other. If they select
  // none, a region among them is meant for any.
  const bool selected = cloud == valueOf(variables, "cloud");
  const bool selectsNone = !variables.contains("cloud") && !variables.contains("auth_url");
  const auto variable = selected || selectsNone ? valueOf(variables, "region_name") : "";
  const auto chosen = region.empty() ? defaultRegion(own, profile, variable) : region;

  auto entry = overlay(own, profile);
  const auto listed = std::ranges::find(entry.regions, chosen, &Region::name);
  auto values = listed == entry.regions.end() ? StringMap{} : listed->values;
  values.merge(entry.values);
  values["region_name"] = chosen;
  if (selected) {
    for (const char* key : kSecretSettings) values.emplace(key, valueOf(variables, key));
    values.emplace("cacert", valueOf(variables, "cacert"));
  }
  return values;
}

}  // namespace bivy::openstack
