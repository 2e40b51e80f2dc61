#pragma once

#include "plugins/terraform/review/hcl.hpp"
#include "plugins/terraform/review/object.hpp"
#include "plugins/terraform/review/review.hpp"

#include <gmock/gmock.h>

namespace bivy::terraform {

/// Builds a plan in the shape that both programs print. A child module's folder is its call's name.
class PlanTest : public testing::Test {
 protected:
  /// Plans the creation of an object with no tags. A value of "?" is unknown.
  JsonObject& plan(const std::string& address, std::string_view values = "{}") {
    const auto parts = split(address, '.');
    const bool isData = parts.size() > 2 && parts[parts.size() - 3] == "data";
    const std::string type(parts[parts.size() - 2]);
    const auto provider = type.substr(0, type.find('_'));
    auto after = parseJson(values).value();
    after.as_object().emplace("id", "?");
    auto unknown = takeUnknowns(after);
    return changes_
        .emplace_back(JsonObject{
            {"address", address},
            {"mode", isData ? "data" : "managed"},
            {"type", type},
            {"provider_name", provider == "terraform"
                                  ? "terraform.io/builtin/terraform"
                                  : "registry.opentofu.org/hashicorp/" + provider},
            {"change", JsonObject{{"actions", JsonArray{Json(isData ? "read" : "create")}},
                                  {"after", after},
                                  {"after_unknown", unknown}}}})
        .at("change")
        .as_object();
  }

  /// As `plan`, for an object that the provider gives its default tags.
  JsonObject& planMarked(const std::string& address, std::string_view values = "{}") {
    auto& change = plan(address, values);
    change["after"].as_object()["tags_all"] = toJson(allowed.mark);
    return change;
  }

  static void setAction(JsonObject& change, const char* action) {
    change["actions"] = JsonArray{Json(action)};
  }

  Result<Review> tryReview(const std::string& rootModule) {
    sources["work/main.tf"] = rootModule;
    JsonObject values;
    for (const auto& [name, value] : variables) values[name] = JsonObject{{"value", value}};
    return review(JsonObject{{"format_version", "1.2"},
                             {"variables", values},
                             {"resource_changes", changes_},
                             {"configuration", JsonObject{{"root_module", describe("work/")}}}},
                  sources, allowed);
  }

  Review reviewed(const std::string& rootModule) {
    auto result = tryReview(rootModule);
    EXPECT_TRUE(result) << result.error().message;
    return result.value_or(Review());
  }

  Allowed allowed{"111111111111",
                  {"us-west-2", "us-east-1"},
                  {{"bivy.dev/provider", "terraform"}, {"bivy.dev/uid", "u-1"}}};
  StringMap sources;
  JsonObject variables;

 private:
  /// Moves each "?" from `values` to the result, where it is true.
  static Json takeUnknowns(Json& values) {
    if (values.is_array()) {
      JsonArray unknown;
      for (auto& item : values.get_array()) unknown.push_back(takeUnknowns(item));
      return unknown;
    }
    if (!values.is_object()) return false;
    JsonObject unknown;
    for (auto& [key, item] : values.get_object()) {
      if (item == "?") unknown[key] = true;
      if (item.is_structured()) unknown[key] = takeUnknowns(item);
    }
    for (const auto& [key, item] : unknown) {
      if (item == Json(true)) values.get_object().erase(key);
    }
    return unknown;
  }

  JsonObject describe(const std::string& folder) const {
    JsonArray resources;
    std::map<std::string, JsonObject> members;
    for (const auto& [path, text] : sources) {
      if (path.substr(0, path.rfind('/') + 1) != folder) continue;
      for (const auto& block : hcl::parse(path, text).value_or(hcl::Block()).blocks) {
        if (block.type == "resource") resources.push_back(describe(block));
        if (block.type == "variable" || block.type == "output") {
          members[block.type + 's'][block.labels[0]] = JsonObject();
        }
        if (block.type == "module") {
          members["module_calls"][block.labels[0]] =
              JsonObject{{"module", describe(folder + block.labels[0] + '/')}};
        }
      }
    }
    JsonObject module{{"resources", resources}};
    for (const auto& [name, member] : members) module[name] = member;
    return module;
  }

  static JsonObject describe(const hcl::Block& resource) {
    const auto& type = resource.labels[0];
    auto key = type.substr(0, type.find('_'));
    if (const auto* provider = resource.argument("provider")) key += '.' + provider->back().text;
    return {{"address", type + '.' + resource.labels[1]},
            {"mode", "managed"},
            {"type", type},
            {"name", resource.labels[1]},
            {"provider_config_key", key}};
  }

  JsonArray changes_;
};

}  // namespace bivy::terraform
