#include "core/manifest/manifest.hpp"

#include "core/manifest/names.hpp"
#include "core/manifest/pool.hpp"
#include "core/manifest/schema.hpp"
#include "core/model/text.hpp"
#include "core/policy/pool.hpp"

#include <bivy/mark.hpp>

#include <set>

namespace bivy {
namespace {

const Schema& resourceSchema() {
  static constexpr std::string_view kText =
#include "schemas/resource.schema.json.inc"
      ;
  static const auto schema = parseJson(kText).and_then(Schema::parse).value();
  return schema;
}

/// A manifest that is being read, with its working copy of the JSON and the mistakes found so far.
struct Draft {
  Manifest manifest;
  Json json;
  Findings findings;

  void reject(std::string field, std::string message) {
    findings.push_back({std::move(field), std::move(message)});
  }

  void require(std::string field, const Result<>& check) {
    if (!check) reject(std::move(field), check.error().message);
  }

  void reportTo(Problems& problems) const {
    for (const auto& finding : findings) problems.push_back(manifest.problem(finding));
  }
};

std::vector<Draft> readDrafts(const std::vector<SourceFile>& files, const Overrides& overrides,
                              Problems& problems) {
  std::vector<Draft> drafts;
  for (const auto& file : files) {
    auto documents = readYaml(file.name, file.bytes);
    if (!documents) {
      problems.push_back(documents.error());
      continue;
    }
    if (overrides.translate) overrides.translate(file.name, *documents, problems);
    for (auto& each : *documents) {
      const auto document = std::make_shared<Document>(std::move(each));
      for (const auto& [path, json] : resourcesIn(document->root)) {
        drafts.push_back({{Source{file.name, document, json, path, file.directory}}, *json});
      }
    }
  }
  if (drafts.empty() && problems.empty() && !files.empty()) {
    problems.push_back({.file = files.front().name, .message = "there is no resource in it"});
  }
  return drafts;
}

bool isPool(const Draft& draft) {
  return textAt(draft.json, "/kind") == kPoolKind &&
         textAt(draft.json, "/apiVersion") == kApiVersion;
}

/// Puts the resources of each pool in its place.
std::vector<Draft> openPools(std::vector<Draft> drafts, const Overrides& overrides,
                             Problems& problems) {
  if (!overrides.takesPools || std::ranges::none_of(drafts, isPool)) return drafts;
  std::vector<Draft> resources;
  std::set<PoolId> seen;
  for (const auto& draft : drafts) {
    if (!isPool(draft)) {
      problems.push_back(draft.manifest.problem(
          {"kind",
           "one command takes either pools or resources; give this one a file of its own"}));
      continue;
    }
    const auto read = readPool(draft.manifest, overrides, problems);
    if (!read) continue;
    const auto pool = std::make_shared<const PoolManifest>(*read);
    if (!seen.insert(pool->id).second) {
      problems.push_back(pool->problem({"metadata.name", "duplicate: another pool has this name"}));
      continue;
    }
    const auto& items = valueAt(*pool->source, "/spec/resources").get_array();
    for (std::size_t i = 0; i < items.size(); ++i) {
      const auto path = itemPath(memberPath(pool->path, "spec.resources"), i);
      auto& added = resources.emplace_back(
          Draft{{Source{pool->file, pool->document, &items[i], path, pool->directory}}, items[i]});
      added.manifest.pool = pool;
      added.manifest.resource.metadata.namespace_ =
          policy::memberName(pool->id.name, seen.size() << 16);
      added.json.get_object().emplace("apiVersion", kApiVersion);
      added.json.get_object().emplace("kind", "Resource");
    }
  }
  return resources;
}

/// Reads the name and namespace, which everything else may refer to. False for a foreign document.
bool readIdentity(Draft& draft, const Overrides& overrides) {
  const auto apiVersion = textAt(draft.json, "/apiVersion");
  const auto kind = textAt(draft.json, "/kind");
  if (isPool(draft)) {
    draft.reject("kind",
                 "a Pool cannot be used here; store it with `bivy create`, and take from "
                 "it with `bivy claim` or `bivy run --pool`");
    return false;
  }
  if (kind != "Resource" || apiVersion != kApiVersion) {
    draft.reject(kind != "Resource" ? "kind" : "apiVersion",
                 fmt::format("not a bivy manifest, which has \"apiVersion: {}\" and \"kind: "
                             "Resource\"; this has \"{:.60}\" and \"{:.60}\"",
                             kApiVersion, apiVersion, kind));
    return false;
  }
  auto& metadata = draft.manifest.resource.metadata;
  metadata.name = textAt(draft.json, "/metadata/name");
  const auto ownNamespace = textAt(draft.json, "/metadata/namespace");
  if (!draft.manifest.pool) {
    metadata.namespace_ = ownNamespace;
    placeInNamespace(metadata, overrides, draft.findings);
  } else if (!ownNamespace.empty()) {
    draft.reject("metadata.namespace",
                 "each member of a pool has a namespace of its own; remove it");
  }

  if (metadata.name.empty()) {
    draft.reject("metadata.name", "missing; this field is required");
  } else if (metadata.name == "var" || metadata.name == "self") {
    draft.reject("metadata.name", "\"var\" and \"self\" are taken by references; choose another");
  } else {
    draft.require("metadata.name", checkName(metadata.name));
  }
  return true;
}

/// A value from the command line is text, unless its default is not. A chart's values have no
/// schema that would turn the text `false` back into a boolean.
Json overrideValue(const std::string& text, const Json* fallback) {
  if (fallback == nullptr || fallback->is_string() || fallback->is_null()) return Json(text);
  const auto documents = readYaml("--var", text);
  if (!documents || documents->size() != 1) return Json(text);
  const auto& read = documents->front().root;
  const bool alike = fallback->is_bool() ? read.is_bool() : read.is_number();
  return fallback->is_structured() || (alike && plainText(read) == text) ? read : Json(text);
}

/// Expands the fields that the engine itself reads, and finds the dependencies that references
/// imply. Config and hook commands are only searched: they are expanded when their turn comes.
std::set<std::string> expandSpec(Draft& draft, JsonObject& spec, const Overrides& overrides,
                                 SchemaCheck& check) {
  auto& resource = draft.manifest.resource;
  auto& vars = draft.manifest.vars;
  if (const auto* defaults = spec.if_contains("vars"); defaults && defaults->is_object()) {
    resource.spec.vars = defaults->get_object();
  }
  JsonObject given;
  for (const auto& [name, text] : overrides.vars) {
    given[name] = overrideValue(text, resource.spec.vars.if_contains(name));
    if (resource.spec.vars.contains(name)) vars[name] = given[name];
  }

  std::set<std::string> implied;
  bool inHooks = false;
  const std::string noUid;
  const auto lookup = lookupFor(resource, given, noUid, [&](const Reference& reference) {
    // A hook may use the outputs of its own resource.
    if (!inHooks || reference.source != resource.metadata.name) implied.insert(reference.source);
    return std::optional<Json>();
  });
  const Lookup recordingVars = [&](const Reference& reference) {
    const auto* value = reference.source == "var" ? given.if_contains(reference.name) : nullptr;
    if (value != nullptr) vars[reference.name] = *value;
    return lookup(reference);
  };

  for (auto& field : spec) {
    const auto path = memberPath("spec", field.key());
    if (field.key() == "vars" || field.key() == "agent") continue;
    inHooks = field.key() == "hooks";
    const bool deferred = inHooks || field.key() == "config";
    Json expanded = field.value();
    Expansion expansion{recordingVars};
    expansion.expand(expanded, path);
    std::ranges::move(expansion.findings, std::back_inserter(draft.findings));
    if (deferred) continue;
    field.value() = std::move(expanded);
    check.substituted.merge(expansion.substituted);
    if (!expansion.findings.empty()) {
      check.symbolic.merge(expansion.symbolic);
    } else if (!expansion.symbolic.empty()) {
      draft.reject(*expansion.symbolic.begin(),
                   "outputs and ${self.uid} can be used only in config and in hook commands");
    }
  }
  return implied;
}

template <class AnyHook>
void checkHookNames(Draft& draft, const char* field, const std::vector<AnyHook>& hooks) {
  std::set<std::string> names;
  for (std::size_t i = 0; i < hooks.size(); ++i) {
    if (names.insert(hooks[i].name).second) continue;
    draft.reject(itemPath(field, i) + ".name", "another hook has it");
  }
}

/// The schema would only call the field unknown.
void rejectOnError(Draft& draft) {
  boost::json::error_code absent;
  auto* hooks = draft.json.find_pointer("/spec/hooks/postCreate", absent);
  if (hooks == nullptr || !hooks->is_array()) return;
  for (std::size_t i = 0; i < hooks->get_array().size(); ++i) {
    auto* hook = hooks->at(i).if_object();
    if (hook == nullptr || hook->erase("onError") == 0) continue;
    draft.reject(itemPath("spec.hooks.postCreate", i) + ".onError",
                 "a postCreate hook that fails always fails the create; remove this field");
  }
}

void checkSemantics(Draft& draft) {
  const auto& [apiVersion, kind, metadata, spec] = draft.manifest.resource;
  for (const auto& [key, value] : metadata.labels) {
    draft.require(memberPath("metadata.labels", key), checkLabel(key, value));
  }
  for (const auto& finalizer : metadata.finalizers) {
    draft.require("metadata.finalizers", checkKey(finalizer));
  }
  draft.require("spec.provider", checkName(spec.provider));
  for (const auto& name : spec.conflictsWith) {
    draft.require("spec.conflictsWith", checkName(name));
    if (name == metadata.name || contains(spec.dependsOn, name)) {
      draft.reject(
          "spec.conflictsWith",
          fmt::format("it cannot conflict with \"{}\", which must be alive with it", name));
    }
  }
  const auto ttl = spec.ttl.value_or(Ttl{}).length;
  if (ttl == 0s) draft.reject("spec.ttl", "must be longer than 0s, or never");
  if (spec.timeout == 0s) draft.reject("spec.timeout", "must be longer than 0s");
  if (spec.destructionPolicy == DestructionPolicy::Never) {
    if (ttl) draft.reject("spec.ttl", "destructionPolicy never takes no ttl; remove one of them");
    if (draft.manifest.flags.ttl.value_or(Ttl{}).length) {
      draft.reject("spec.destructionPolicy", "never takes no ttl; remove it, or leave out --ttl");
    }
  }
  checkHookNames(draft, "spec.hooks.preDestroy", spec.hooks.preDestroy);
  if (const auto& hooks = spec.hooks.postCreate)
    checkHookNames(draft, "spec.hooks.postCreate", *hooks);
}

void readResource(Draft& draft, const Overrides& overrides) {
  auto& resource = draft.manifest.resource;
  SchemaCheck check;
  std::set<std::string> dependencies;
  if (auto* spec = draft.json.get_object().if_contains("spec"); spec && spec->is_object()) {
    dependencies = expandSpec(draft, spec->get_object(), overrides, check);
  }
  rejectOnError(draft);
  check.conform(draft.json, resourceSchema(), "");
  std::ranges::move(check.findings, std::back_inserter(draft.findings));
  auto decoded = fromJson<Resource>(draft.json);
  if (!decoded) {
    // The schema knows a ttl only as text.
    const auto& error = decoded.error();
    const bool badTtl = error.field == "spec.ttl" &&
                        std::ranges::count(draft.findings, error.field, &Finding::field) == 0;
    if (draft.findings.empty() || badTtl) draft.reject(error.field, error.message);
    return;
  }

  decoded->metadata.namespace_ = resource.metadata.namespace_;
  resource = std::move(*decoded);
  if (auto& hooks = resource.spec.hooks.postCreate; hooks && hooks->empty()) hooks.reset();
  dependencies.insert(resource.spec.dependsOn.begin(), resource.spec.dependsOn.end());
  resource.spec.dependsOn.assign(dependencies.begin(), dependencies.end());
  if (const auto& pool = draft.manifest.pool) {
    std::ranges::move(checkPoolResource(resource), std::back_inserter(draft.findings));
    resource.metadata.labels.insert(pool->labels.begin(), pool->labels.end());
  }
  applyFlags(resource, draft.manifest.flags = overrides.flags);
  if (draft.findings.empty()) checkSemantics(draft);
  draft.manifest.readable = checkName(resource.spec.provider).has_value();
}

/// A misspelt `--var` would otherwise leave the default in force without a word.
void rejectUnusedVars(const std::vector<Manifest>& manifests, const Overrides& overrides,
                      Problems& problems) {
  std::vector<std::string> declared;
  auto unused = overrides.vars;
  for (const auto& each : manifests) {
    std::ranges::move(keysOf(each.resource.spec.vars), std::back_inserter(declared));
    for (const auto& name : keysOf(each.vars)) unused.erase(name);
  }
  for (const auto& name : keysOf(unused)) {
    problems.push_back({.file = "--var " + name,
                        .message = "no document uses this variable" + didYouMean(name, declared)});
  }
}

}  // namespace

Problem Source::problem(const Finding& finding) const {
  return {file, document->positionOf(memberPath(path, finding.field)), finding.field,
          finding.message};
}

void placeInNamespace(Metadata& metadata, const Overrides& overrides, Findings& findings) {
  const auto own = metadata.namespace_;
  metadata.namespace_ =
      overrides.namespaceName.value_or(own.empty() ? overrides.defaultNamespace : own);
  if (const auto valid = checkName(metadata.namespace_); !valid) {
    findings.push_back({"metadata.namespace", valid.error().message});
  }
  if (own.empty() || own == metadata.namespace_ || overrides.replaceNamespace) return;
  findings.push_back(
      {"metadata.namespace",
       fmt::format("differs from the namespace \"{}\" that was asked for; give only one",
                   metadata.namespace_)});
}

std::vector<std::pair<std::string, Json*>> resourcesIn(Json& root) {
  const bool isList = valueAt(root, "/kind") == "List";
  auto* items = isList ? root.get_object().if_contains("items") : &root;
  if (items == nullptr || !items->is_array()) return {{"", &root}};
  std::vector<std::pair<std::string, Json*>> resources;
  for (auto& item : items->get_array()) {
    resources.emplace_back(itemPath(isList ? "items" : "", resources.size()), &item);
  }
  return resources;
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
  for (auto& draft : openPools(readDrafts(files, overrides, problems), overrides, problems)) {
    if (readIdentity(draft, overrides)) {
      readResource(draft, overrides);
      const auto& metadata = draft.manifest.resource.metadata;
      const auto [first, isNew] = firstSeen.try_emplace({metadata.namespace_, metadata.name},
                                                        draft.manifest.problem({"metadata.name"}));
      if (!isNew) {
        draft.reject("metadata.name",
                     fmt::format("duplicate: \"{}\" is also defined at {}:{}", metadata.name,
                                 first->second.file, first->second.position.line));
      }
    }
    draft.reportTo(problems);
    manifests.push_back(std::move(draft.manifest));
  }
  if (problems.empty()) rejectUnusedVars(manifests, overrides, problems);
  return manifests;
}

std::vector<Manifest> readManifests(const std::string& name, const Json& root, Overrides overrides,
                                    Problems& problems) {
  overrides.translate = [&](const std::string&, std::vector<Document>& documents, Problems&) {
    documents.push_back({root});
  };
  return readManifests({{name}}, overrides, problems);
}

Manifest readManifest(const std::string& name, const Json& root, Overrides overrides,
                      Problems& problems) {
  return readManifests(name, root, std::move(overrides), problems).at(0);
}

std::vector<Resource> readNames(const std::vector<SourceFile>& files, const Overrides& overrides,
                                Problems& problems) {
  std::vector<Resource> names;
  for (auto& draft : readDrafts(files, overrides, problems)) {
    if (isPool(draft)) {
      draft.manifest.resource.kind = kPoolKind;
      draft.json.at("kind") = "Resource";
    }
    readIdentity(draft, overrides);
    draft.reportTo(problems);
    auto& spec = names.emplace_back(std::move(draft.manifest.resource)).spec;
    spec.provider = textAt(draft.json, "/spec/provider");
    if (const auto* config = valueAt(draft.json, "/spec/config").if_object()) spec.config = *config;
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
