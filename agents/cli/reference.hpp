#pragma once

// These functions present a provider's schemas to people and to editors.

#include <bivy/messages.hpp>

namespace bivy::cli {

std::string textReference(const Description& provider);
std::string markdownReference(const Description& provider);

/// Returns a draft-07 JSON Schema of manifests, with each provider's config. It accepts what bivy
/// accepts, such as a reference in place of any value and a number in place of text.
Json editorSchema(const std::vector<Description>& providers);

}  // namespace bivy::cli
