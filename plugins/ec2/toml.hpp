#pragma once

#include <bivy/error.hpp>

#include <map>
#include <string>
#include <vector>

namespace bivy::ec2 {

/// Values as TOML writes them, by the steps of their keys.
using TomlValues = std::map<std::vector<std::string>, std::string>;

std::string tomlString(std::string_view text);

/// One document with what `text` sets and, where it sets nothing, `defaults`. Its values are copied
/// unchecked. An error gives a line number, and quotes none of them.
Result<std::string> mergeToml(const TomlValues& defaults, std::string_view text);

}  // namespace bivy::ec2
