#pragma once

// Tags as the JSON APIs of EFS and Systems Manager have them.

#include "plugins/aws/session.hpp"

namespace bivy::aws {

struct ListedTag {
  std::string Key;
  std::string Value;
};
BOOST_DESCRIBE_STRUCT(ListedTag, (), (Key, Value))

using TagList = std::vector<ListedTag>;

inline Tags byKey(const TagList& list) {
  Tags tags;
  for (const auto& [key, value] : list) tags[key] = value;
  return tags;
}

}  // namespace bivy::aws
