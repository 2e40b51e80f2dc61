#include "core/manifest/manifest.hpp"

#include "core/manifest/names.hpp"
#include "core/manifest/schema.hpp"
#include "core/model/text.hpp"

#include <bivy/mark.hpp>

#include <set>

namespace bivy {
namespace {

const Schema& resourceSchema() {
  static const auto schema = Schema::parse(*parseJson(
#include "schemas/resource.schema.json.inc"
                                               ))
                                 .value();
  return schema;
}

/// One would-be resource: a document, or an item of a list.
struct Entry {
  Manifest manifest;
  Json json;
  Findings findings;

  void reject(std::string field, std::optional<std::string> message) {
    if (message) findings.push_back({std::move(field), std::move(*message)});
  }
};

const Json* member(const Json& json, std::string_view key) {
  return json.is_object() ? json.get_object().if_contains(key) : nullptr;
}

std::string textMember(const Json& json, std::string_view key) {
  const auto* value = member(json, key);
  return value == nullptr ? std::string() : plainText(*value);
}

std::vector<Entry> readEntries(const std::vector<SourceFile>& files, const Overrides& overrides,
                               Problems& problems) {
  std::vector<Entry> entries;
  for (const auto& file : files) {
    auto documents = readYaml(file.name, file.bytes);
    if (!documents) {
      problems.push_back(documents.error());
      continue;
    }
    if (overrides.translate) overrides.translate(file.name, *documents, problems);
    for (auto& each : *documents) {
      const auto document = std::make_shared<const Document>(std::move(each));
      const auto add = [&](const Json& json, std::string root) {
        entries.push_back(
            {{.file = file.name, .document = document, .root = std::move(root)}, json});
      };
      const bool isList = textMember(document->root, "kind") == "List";
      const auto* items = isList ? member(document->root, "items") : &document->root;
      if (items == nullptr || !items->is_array()) {
        add(document->root, "");
        continue;
      }
      for (std::size_t i = 0; i < items->get_array().size(); ++i) {
        add(items->get_array()[i], itemPath(isList ? "items" : "", i));
      }
    }
  }
  if (entries.empty() && problems.empty() && !files.empty()) {
    problems.push_back({.file = files.front().name, .message = "there is no resource in it"});
  }
  return entries;
}

/// Settles the name and namespace, which everything else may refer to.
bool identify(Entry& entry, const Overrides& overrides) {
  if (textMember(entry.json, "kind") != "Resource" ||
      textMember(entry.json, "apiVersion") != kApiVersion) {
    const bool wrongKind = textMember(entry.json, "kind") != "Resource";
    entry.reject(wrongKind ? "kind" : "apiVersion",
                 fmt::format("not a bivy manifest, which has \"apiVersion: {}\" and \"kind: "
                             "Resource\"; this has \"{:.60}\" and \"{:.60}\"",
                             kApiVersion, textMember(entry.json, "apiVersion"),
                             textMember(entry.json, "kind")));
    return false;
  }
  const auto* written = member(entry.json, "metadata");
  auto& metadata = entry.manifest.resource.metadata;
  metadata.name = written == nullptr ? "" : textMember(*written, "name");
  const auto ownNamespace = written == nullptr ? "" : textMember(*written, "namespace");
  metadata.namespace_ =
      overrides.namespaceName.value_or(ownNamespace.empty() ? "default" : ownNamespace);

  entry.reject("metadata.name", metadata.name.empty() ? "missing; this field is required"
                                                      : checkName(metadata.name));
  if (metadata.name == "var" || metadata.name == "self") {
    entry.reject("metadata.name", "\"var\" and \"self\" are taken by references; choose another");
  }
  entry.reject("metadata.namespace", checkName(metadata.namespace_));
  if (!ownNamespace.empty() && ownNamespace != metadata.namespace_ && !overrides.replaceNamespace) {
    entry.reject("metadata.namespace", fmt::format("differs from the namespace \"{}\" that was "
                                                   "asked for; give only one",
                                                   metadata.namespace_));
  }
  return true;
}

/// A value from the command line is text, unless it replaces a list or a mapping.
Json overrideValue(const std::string& text, const Json* fallback) {
  if (fallback == nullptr || !fallback->is_structured()) return Json(text);
  auto documents = readYaml("--var", text);
  return documents && documents->size() == 1 ? documents->front().root : Json(text);
}

/// Expands the fields that the engine itself reads, and finds the dependencies that references
/// imply. Config and hook commands are only searched: they are expanded when their turn comes.
std::set<std::string> expandSpec(Entry& entry, JsonObject& spec, const Overrides& overrides,
                                 SchemaCheck& check) {
  auto& resource = entry.manifest.resource;
  auto& vars = entry.manifest.vars;
  if (const auto* defaults = spec.if_contains("vars"); defaults && defaults->is_object()) {
    resource.spec.vars = defaults->get_object();
  }
  JsonObject offered;
  for (const auto& [name, text] : overrides.vars) {
    offered[name] = overrideValue(text, resource.spec.vars.if_contains(name));
    if (resource.spec.vars.contains(name)) vars[name] = offered[name];
  }

  std::set<std::string> implied;
  bool inHooks = false;
  const std::string noUid;
  const auto lookup = lookupFor(resource, offered, noUid, [&](const Reference& reference) {
    // A hook may use the outputs of its own resource.
    if (!inHooks || reference.source != resource.metadata.name) implied.insert(reference.source);
    return std::optional<Json>();
  });
  const Lookup noting = [&](const Reference& reference) {
    const auto* value = reference.source == "var" ? offered.if_contains(reference.name) : nullptr;
    if (value != nullptr) vars[reference.name] = *value;
    return lookup(reference);
  };

  for (auto& field : spec) {
    const auto path = memberPath("spec", field.key());
    if (field.key() == "vars" || field.key() == "agent") continue;
    inHooks = field.key() == "hooks";
    const bool deferred = inHooks || field.key() == "config";
    Json expanded = field.value();
    Expansion expansion{noting};
    expansion.expand(expanded, path);
    std::ranges::move(expansion.findings, std::back_inserter(entry.findings));
    if (deferred) continue;
    field.value() = std::move(expanded);
    check.substituted.merge(expansion.substituted);
    if (!expansion.findings.empty()) check.symbolic.merge(expansion.symbolic);
    if (expansion.findings.empty() && !expansion.symbolic.empty()) {
      entry.reject(*expansion.symbolic.begin(),
                   "outputs and ${self.uid} can be used only in config and in hook commands");
    }
  }
  return implied;
}

void checkMeaning(Entry& entry) {
  const auto& [apiVersion, kind, metadata, spec] = entry.manifest.resource;
  for (const auto& [key, value] : metadata.labels) {
    entry.reject(memberPath("metadata.labels", key), checkLabel(key, value));
  }
  for (const auto& finalizer : metadata.finalizers) {
    entry.reject("metadata.finalizers", checkKey(finalizer));
  }
  entry.reject("spec.provider", checkName(spec.provider));
  for (const auto& name : spec.conflictsWith) {
    entry.reject("spec.conflictsWith", checkName(name));
    if (name == metadata.name || contains(spec.dependsOn, name)) {
      entry.reject(
          "spec.conflictsWith",
          fmt::format("it cannot conflict with \"{}\", which must be alive with it", name));
    }
  }
  const auto ttl = spec.ttl.value_or(Ttl{}).length;
  if (ttl == 0s) entry.reject("spec.ttl", "must be longer than 0s, or never");
  if (spec.timeout == 0s) entry.reject("spec.timeout", "must be longer than 0s");
  if (spec.destructionPolicy == DestructionPolicy::Never) {
    if (ttl) entry.reject("spec.ttl", "destructionPolicy never takes no ttl; remove one of them");
    if (entry.manifest.flags.ttl.value_or(Ttl{}).length) {
      entry.reject("spec.destructionPolicy", "never takes no ttl; remove it, or leave out --ttl");
    }
  }
  std::set<std::string> hookNames;
  for (const auto& hook : spec.hooks.preDestroy) {
    const auto path = itemPath("spec.hooks.preDestroy", hookNames.size());
    if (!hookNames.insert(hook.name).second) entry.reject(path + ".name", "another hook has it");
  }
}

void complete(Entry& entry, const Overrides& overrides) {
  auto& resource = entry.manifest.resource;
  SchemaCheck check;
  std::set<std::string> dependencies;
  if (auto* spec = entry.json.get_object().if_contains("spec"); spec && spec->is_object()) {
    dependencies = expandSpec(entry, spec->get_object(), overrides, check);
  }
  check.conform(entry.json, resourceSchema(), "");
  std::ranges::move(check.findings, std::back_inserter(entry.findings));
  auto decoded = fromJson<Resource>(entry.json);
  if (!decoded) {
    // The schema knows a ttl only as text.
    const auto& error = decoded.error();
    const bool badTtl = error.field == "spec.ttl" &&
                        std::ranges::count(entry.findings, error.field, &Finding::field) == 0;
    if (entry.findings.empty() || badTtl) entry.reject(error.field, error.message);
    return;
  }

  decoded->metadata.namespace_ = resource.metadata.namespace_;
  resource = std::move(*decoded);
  dependencies.insert(resource.spec.dependsOn.begin(), resource.spec.dependsOn.end());
  resource.spec.dependsOn.assign(dependencies.begin(), dependencies.end());
  applyFlags(resource, entry.manifest.flags = overrides.flags);
  if (entry.findings.empty()) checkMeaning(entry);
  entry.manifest.readable = !checkName(resource.spec.provider);
}

/// A misspelt `--var` would otherwise leave the default in force without a word.
void rejectUnusedVars(const std::vector<Manifest>& manifests, const Overrides& overrides,
                      Problems& problems) {
  for (const auto& [name, value] : overrides.vars) {
    const auto uses = [&name = name](const Manifest& each) { return each.vars.contains(name); };
    if (std::ranges::any_of(manifests, uses)) continue;
    std::vector<std::string> declared;
    for (const auto& each : manifests) {
      std::ranges::move(keysOf(each.resource.spec.vars), std::back_inserter(declared));
    }
    problems.push_back({.file = "--var " + name,
                        .message = "no document uses this variable" + didYouMean(name, declared)});
  }
}

void report(const Entry& entry, Problems& problems) {
  for (const auto& finding : entry.findings) problems.push_back(entry.manifest.problem(finding));
}

}  // namespace

Problem Manifest::problem(const Finding& finding) const {
  return {file, document->positionOf(memberPath(root, finding.field)), finding.field,
          finding.message};
}

void applyFlags(Resource& resource, const Flags& flags) {
  for (const auto& [key, value] : flags.labels) resource.metadata.labels[key] = value;
  if (flags.ttl && resource.spec.destructionPolicy != DestructionPolicy::Never) {
    resource.spec.ttl = flags.ttl;
  }
}

std::vector<Manifest> readManifests(const std::vector<SourceFile>& files,
                                    const Overrides& overrides, Problems& problems) {
  std::vector<Manifest> manifests;
  std::map<std::pair<std::string, std::string>, Problem> firstSeen;
  for (auto& entry : readEntries(files, overrides, problems)) {
    if (identify(entry, overrides)) {
      complete(entry, overrides);
      const auto& metadata = entry.manifest.resource.metadata;
      const auto [first, isNew] = firstSeen.try_emplace({metadata.namespace_, metadata.name},
                                                        entry.manifest.problem({"metadata.name"}));
      if (!isNew) {
        entry.reject("metadata.name",
                     fmt::format("duplicate: \"{}\" is also defined at {}:{}", metadata.name,
                                 first->second.file, first->second.position.line));
      }
    }
    report(entry, problems);
    manifests.push_back(std::move(entry.manifest));
  }
  if (problems.empty()) rejectUnusedVars(manifests, overrides, problems);
  return manifests;
}

Manifest readManifest(const std::string& name, const Json& root, Overrides overrides,
                      Problems& problems) {
  overrides.translate = [&](const std::string&, std::vector<Document>& documents, Problems&) {
    documents.push_back({root});
  };
  return readManifests({{name}}, overrides, problems).at(0);
}

std::vector<Resource> readNames(const std::vector<SourceFile>& files, const Overrides& overrides,
                                Problems& problems) {
  std::vector<Resource> names;
  for (auto& entry : readEntries(files, overrides, problems)) {
    identify(entry, overrides);
    report(entry, problems);
    auto& resource = names.emplace_back(std::move(entry.manifest.resource));
    if (const auto* spec = member(entry.json, "spec")) {
      resource.spec.provider = textMember(*spec, "provider");
      const auto* config = member(*spec, "config");
      if (config != nullptr && config->is_object()) resource.spec.config = config->get_object();
    }
  }
  return names;
}

Lookup lookupFor(const Resource& resource, const JsonObject& vars, const std::string& uid,
                 Lookup outputs) {
  return [&,
          outputs = std::move(outputs)](const Reference& reference) -> Result<std::optional<Json>> {
    const auto& name = reference.name;
    if (reference.source == "var") {
      if (const auto* value = vars.if_contains(name)) return std::optional(*value);
      if (const auto* value = resource.spec.vars.if_contains(name)) return std::optional(*value);
      return refuse(ErrorClass::Invalid,
                    "the variable \"{0}\" has no value; pass --var {0}=VALUE or set spec.vars{1}",
                    name, didYouMean(name, keysOf(resource.spec.vars)));
    }
    if (reference.source != "self") return outputs(reference);
    if (name == "name") return std::optional(Json(resource.metadata.name));
    if (name == "namespace") return std::optional(Json(resource.metadata.namespace_));
    if (name == "uid" || name == "shortUid") {
      if (uid.empty()) return std::optional<Json>();
      return std::optional(Json(name == "uid" ? uid : shortUid(uid)));
    }
    return refuse(ErrorClass::Invalid, "self has name, namespace, uid and shortUid, but no \"{}\"",
                  name);
  };
}

}  // namespace bivy
