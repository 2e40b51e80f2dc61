#pragma once

#include "core/model/journal.hpp"
#include "core/model/record.hpp"

namespace bivy {

/// Returns `resource` with `[secret]` for each text at or below one of the paths.
Resource maskFields(const Resource& resource, const std::vector<std::string>& paths);

/// Strips requests for a tombstone, which keeps no variables and no secret of the document.
Requests withoutSecrets(Requests requests);

/// Puts `${var.NAME}` in place of each value that is long enough to be told from other text.
/// Returns whether `text` has changed.
bool maskVariables(std::string& text, const JsonObject& vars);

/// Strips a part for a tombstone, which keeps only enough to name it.
Part withoutSecrets(Part part);

}  // namespace bivy
