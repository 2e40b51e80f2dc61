#include "agents/server/documents.hpp"

#include "core/manifest/names.hpp"
#include "core/model/text.hpp"

#include <cmath>

namespace bivy::server {
namespace {

namespace pb = google::protobuf;

constexpr std::size_t kLongestRequestId = 128;
/// A double holds every whole number up to this one.
constexpr double kLargestExact = 9007199254740992.0;

JsonObject toObject(const pb::Struct& message, const std::string& field);

Json toValue(const pb::Value& value, const std::string& field) {
  if (value.has_string_value()) return Json(value.string_value());
  if (value.has_bool_value()) return Json(value.bool_value());
  if (value.has_struct_value()) return toObject(value.struct_value(), field);
  if (value.has_list_value()) {
    JsonArray items;
    for (const auto& item : value.list_value().values()) {
      items.push_back(toValue(item, itemPath(field, items.size())));
    }
    return items;
  }
  if (!value.has_number_value()) return {};
  const double number = value.number_value();
  if (!std::isfinite(number) || std::abs(number) > kLargestExact) {
    refuseField(field, "this number does not survive as a double; give it as text");
  }
  return std::trunc(number) == number ? Json(static_cast<std::int64_t>(number)) : Json(number);
}

/// Sorts the keys, since a protobuf map has no order and equal requests should read alike.
JsonObject toObject(const pb::Struct& message, const std::string& field) {
  std::map<std::string, const pb::Value*> sorted;
  for (const auto& [key, value] : message.fields()) sorted[key] = &value;
  JsonObject object;
  for (const auto& [key, value] : sorted) object[key] = toValue(*value, memberPath(field, key));
  return object;
}

/// Reverses `toApi`. `UNSPECIFIED` becomes the first value, which is each enum's default.
template <class Core>
Core toCore(int value, const std::string& field) {
  constexpr int kCount = boost::mp11::mp_size<boost::describe::describe_enumerators<Core>>::value;
  if (value < 0 || value > kCount) refuseField(field, fmt::format("{} is no known value", value));
  return static_cast<Core>(std::max(value - 1, 0));
}

template <class AnyHook>
AnyHook toHook(const api::Hook& message, const std::string& field) {
  AnyHook hook{message.name(), {message.command().begin(), message.command().end()}};
  if (message.has_timeout()) hook.timeout = toDuration(message.timeout(), field + ".timeout");
  return hook;
}

Hooks toHooks(const api::Hooks& message, const std::string& field) {
  Hooks hooks;
  for (const auto& each : message.pre_destroy()) {
    const auto path = itemPath(field + ".pre_destroy", hooks.preDestroy.size());
    hooks.preDestroy.push_back(toHook<Hook>(each, path));
    hooks.preDestroy.back().onError = toCore<OnError>(each.on_error(), path + ".on_error");
  }
  auto& postCreate = hooks.postCreate.emplace();
  for (const auto& each : message.post_create()) {
    const auto path = itemPath(field + ".post_create", postCreate.size());
    if (each.on_error() != api::ON_ERROR_UNSPECIFIED) {
      refuseField(path + ".on_error",
                  "such a hook that fails always fails the create; leave it unset");
    }
    postCreate.push_back(toHook<PostCreateHook>(each, path));
  }
  return hooks;
}

Spec toSpec(const api::Spec& message, const std::string& field) {
  Spec spec{.provider = message.provider(),
            .dependsOn = {message.depends_on().begin(), message.depends_on().end()},
            .conflictsWith = {message.conflicts_with().begin(), message.conflicts_with().end()},
            .onFailure = toCore<OnFailure>(message.on_failure(), field + ".on_failure"),
            .destructionPolicy = toCore<DestructionPolicy>(message.destruction_policy(),
                                                           field + ".destruction_policy"),
            .protected_ = message.protected_(),
            .vars = toObject(message.vars(), field + ".vars"),
            .config = toObject(message.config(), field + ".config")};
  spec.ttl = toTtl(message, field + '.');
  if (message.has_timeout()) spec.timeout = toDuration(message.timeout(), field + ".timeout");
  spec.hooks = toHooks(message.hooks(), field + ".hooks");
  return spec;
}

Resource toResource(const api::Resource& message, const std::string& field) {
  const auto& metadata = message.metadata();
  return {.metadata = {metadata.name(),
                       metadata.namespace_(),
                       toMap(metadata.labels()),
                       toMap(metadata.annotations()),
                       {metadata.finalizers().begin(), metadata.finalizers().end()}},
          .spec = toSpec(message.spec(), field + ".spec")};
}

Json toDocument(const api::Pool& message) {
  const auto& wanted = message.spec();
  PoolSpec spec{.size = wanted.size()};
  if (wanted.max() != 0) spec.max = wanted.max();
  if (wanted.has_max_age()) spec.maxAge = toDuration(wanted.max_age(), "pool.spec.max_age");
  if (wanted.has_claim_ttl()) spec.claimTtl = toDuration(wanted.claim_ttl(), "pool.spec.claim_ttl");
  if (wanted.has_idle_after()) {
    spec.idleAfter = toDuration(wanted.idle_after(), "pool.spec.idle_after");
  }
  if (wanted.has_check_every()) {
    spec.checkEvery = toDuration(wanted.check_every(), "pool.spec.check_every");
  }
  JsonArray resources;
  for (const auto& each : wanted.resources()) {
    resources.push_back(
        toJson(toResource(each, itemPath("pool.spec.resources", resources.size()))));
  }
  JsonObject document{{"apiVersion", kApiVersion}, {"kind", kPoolKind}};
  document["metadata"] = JsonObject{{"name", message.name()}, {"namespace", message.namespace_()}};
  (document["spec"] = toJson(spec)).get_object()["resources"] = std::move(resources);
  return document;
}

}  // namespace

void checkRequestId(const std::string& id) {
  if (id.size() <= kLongestRequestId) return;
  refuseField("request_id", fmt::format("may have at most {} bytes", kLongestRequestId));
}

Duration toDuration(const pb::Duration& duration, const std::string& field) {
  const auto seconds = parseDuration(fmt::format("{}s", duration.seconds()));
  const auto rest = std::chrono::ceil<Duration>(std::chrono::nanoseconds(duration.nanos()));
  if (!seconds || duration.nanos() < 0 || *seconds + rest <= 0s) {
    refuseField(field, "must be longer than 0s, and at most 100 years");
  }
  return *seconds + rest;
}

StringMap toLabels(const ProtoMap& labels) {
  auto checked = toMap(labels);
  for (const auto& [key, value] : checked) require("labels", checkLabel(key, value));
  return checked;
}

std::vector<Manifest> readDocuments(const TypedDocuments& typed, const std::string& text,
                                    const Texts& texts, Overrides overrides) {
  const auto checkCount = [](std::size_t count) {
    if (count > 0 && count <= kMostDocuments) return;
    refuseField("resources", fmt::format("give 1 to {} documents, here or in manifest, not {}",
                                         kMostDocuments, count));
  };
  if ((text.empty() && texts.empty()) || !typed.empty()) checkCount(typed.size());

  // A typed document takes the place of an empty file's, and so meets the same checks.
  std::vector<SourceFile> files;
  std::map<std::string, Json> roots;
  for (const auto& message : typed) {
    const auto& name = files.emplace_back(itemPath("resources", files.size())).name;
    roots[name] = toJson(toResource(message, name));
  }
  if (!text.empty()) files.push_back({"manifest", text});
  for (int i = 0; i < texts.size(); ++i) files.push_back({itemPath("manifests", i), texts[i]});
  overrides.translate = [&](const std::string& file, std::vector<Document>& documents, Problems&) {
    if (roots.contains(file)) documents.push_back({std::move(roots[file])});
  };

  Problems problems;
  auto manifests = readManifests(files, overrides, problems);
  refuseOn(std::move(problems));
  checkCount(manifests.size());
  return manifests;
}

DeclaredPool readPoolDocument(const api::ApplyPoolRequest& request,
                              const std::string& namespaceName) {
  if (request.has_pool() != request.manifest().empty()) {
    refuseField("pool", "give either this field or manifest");
  }
  const Overrides overrides{.namespaceName = namespaceName,
                            .vars = toMap(request.vars()),
                            .flags = {std::nullopt, toLabels(request.labels())},
                            .takesPools = true};
  Problems problems;
  std::vector<Manifest> manifests;
  if (request.has_pool()) {
    manifests = readManifests("pool", toDocument(request.pool()), overrides, problems);
  } else {
    manifests = readManifests({SourceFile{"manifest", request.manifest()}}, overrides, problems);
  }
  auto pools = poolsIn(manifests);
  refuseOn(std::move(problems));
  if (pools.size() != 1) refuseField("manifest", "must have exactly one Pool");
  return std::move(pools.front());
}

std::vector<Manifest> rereadDocuments(const std::vector<Record>& records,
                                      const api::ResumeRequest& request) {
  std::vector<Manifest> manifests;
  Problems problems;
  for (const auto& record : records) {
    auto document = record.requests.document;
    Overrides overrides{.namespaceName = record.namespaceName()};
    for (const auto& [name, value] : record.requests.vars) overrides.vars[name] = plainText(value);
    if (manifests.empty() && request.has_config()) {
      document.spec.config = toObject(request.config(), "config");
    }
    for (const auto& [name, value] : request.vars()) overrides.vars[name] = value;
    Problems own;
    manifests.push_back(readManifest(record.name(), toJson(document), overrides, own));
    manifests.back().directory = record.requests.manifestDirectory;
    // The other problems are about variables that only another document may use.
    std::ranges::copy_if(own, std::back_inserter(problems),
                         [&](const Problem& problem) { return problem.file == record.name(); });
  }
  refuseOn(std::move(problems));
  for (const auto& entry : request.vars()) {
    const auto uses = [&](const Manifest& each) { return each.vars.contains(entry.first); };
    if (std::ranges::any_of(manifests, uses)) continue;
    refuseField(memberPath("vars", entry.first), "no document uses this variable");
  }
  return manifests;
}

}  // namespace bivy::server
