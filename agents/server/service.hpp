#pragma once

#include "agents/server/watches.hpp"
#include "agents/server/writer.hpp"

#include <grpcpp/impl/service_type.h>

namespace bivy::server {

/// The objects that do the work of the calls.
struct Components {
  AccessControl& access;
  Writer& writer;
  /// This pool runs quick reads.
  Readers& readers;
  /// This pool runs whatever may wait for a cloud.
  Readers& cloudReaders;
  Watches& watches;
  Metrics& metrics;
};

/// Returns the Provisioner service. Its methods only queue their work, so they never block.
std::unique_ptr<grpc::Service> makeService(const Components& components);

}  // namespace bivy::server
