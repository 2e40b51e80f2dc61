#pragma once

#include "core/host/http.hpp"
#include "core/host/provider.hpp"

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace bivy {

/// The plugins in some directories. The provider NAME is the first file `NAME.so`. Each is loaded
/// when it is first asked for, so a broken one affects only its own users.
class Catalog final : public Providers {
 public:
  Catalog(std::vector<std::filesystem::path> directories, Http& http, const Clock& clock)
      : directories_(std::move(directories)), http_(http), clock_(clock) {}

  Result<Provider*> find(const std::string& name) override;

  /// Returns the file of each provider, by name.
  std::map<std::string, std::filesystem::path> files() const;

 private:
  Result<std::unique_ptr<Provider>> load(const std::string& name) const;

  std::vector<std::filesystem::path> directories_;
  Http& http_;
  const Clock& clock_;
  std::map<std::string, Result<std::unique_ptr<Provider>>> loaded_;
};

}  // namespace bivy
