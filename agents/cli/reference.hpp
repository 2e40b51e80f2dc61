#pragma once

// What a provider's schemas say, for people and for editors. The schemas have passed Schema::parse.

#include <bivy/messages.hpp>

#include <string>
#include <vector>

namespace bivy::cli {

std::string textReference(const Description& provider);
std::string markdownReference(const Description& provider);

/// A draft-07 JSON Schema of manifests, with each provider's config. It lets through what bivy
/// does, such as a reference in place of any value and a number in place of text.
Json editorSchema(const std::vector<Description>& providers);

}  // namespace bivy::cli
