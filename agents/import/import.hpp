#pragma once

#include <bivy/problems.hpp>
#include <bivy/yaml.hpp>

#include <string>
#include <vector>

namespace bivy::import {

struct Options {
  /// A field that bivy cannot honour, and a test can do without, is a warning instead of a problem.
  bool ignoreUnsupported = false;
  /// The cluster and role names that the file chooses get `-${self.shortUid}` appended.
  bool uniqueNames = false;
  /// Only the resources' names and namespaces matter, so no other field is a problem or a warning.
  bool namesOnly = false;
  /// The file has been through `markVariables`, and its variables are filled in.
  bool envsubst = false;
  /// The node groups of an eksctl file are left out.
  bool withoutNodeGroups = false;
};

/// Replaces a file's eksctl and TestSys documents with manifests, whose positions still point to
/// what the user wrote. Other documents stay. Returns the warnings.
Problems translate(const std::string& file, std::vector<Document>& documents,
                   const Options& options, Problems& problems);

}  // namespace bivy::import
