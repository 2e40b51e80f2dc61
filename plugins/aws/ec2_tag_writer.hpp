#pragma once

#include "plugins/aws/ec2.hpp"

#include <functional>

namespace bivy::aws {

/// Writes tags through `send`, which adds the ids of the objects and makes the call.
inline TagWriter ec2TagWriter(const std::function<Result<>(const char* action, Params)>& send) {
  const auto put = [send](const Tags& tags) {
    Params params;
    addTags(params, "Tag", tags);
    return send("CreateTags", std::move(params));
  };
  const auto remove = [send](const std::vector<std::string>& keys) {
    Params params;
    for (const auto& key : keys) params.emplace(fmt::format("Tag.{}.Key", params.size() + 1), key);
    return send("DeleteTags", std::move(params));
  };
  return {put, remove};
}

}  // namespace bivy::aws
