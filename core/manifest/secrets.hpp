#pragma once

#include "core/model/journal.hpp"
#include "core/model/record.hpp"

namespace bivy {

/// `resource` with `[secret]` for each text at or below one of the paths.
Resource maskFields(const Resource& resource, const std::vector<std::string>& paths);

/// What a tombstone keeps of its requests: no variables, and no secret of the document.
Requests withoutSecrets(Requests requests);

/// What a tombstone keeps of a part: enough to name it.
Part withoutSecrets(Part part);

}  // namespace bivy
