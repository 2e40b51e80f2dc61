#pragma once

// What is alive in a region, for all AWS providers at once. An empty region costs one call.

#include "plugins/aws/session.hpp"

#include <mutex>

namespace bivy::aws {

/// The roles and instance profiles of bivy's in an account. The tagging API lacks them, and IAM is
/// global, so the regions of one command share one listing. Any thread may use it.
class IamIndex {
 public:
  struct Entry {
    std::string region;
    std::string uid;
    std::string name;
    bool isRole = false;
  };

  Result<std::vector<Entry>> entries(Session& session, Time since);

 private:
  std::mutex mutex_;
  /// The account, role and `since` that `entries_` was read for.
  std::tuple<std::string, std::string, Time> readFor_;
  Result<std::vector<Entry>> entries_;
};

Result<Inventory> takeInventory(Session& session, IamIndex& iam, const InventoryRequest& request);

}  // namespace bivy::aws
