#pragma once

#include "agents/server/access_control.hpp"
#include "agents/server/watches.hpp"
#include "agents/server/writer.hpp"

#include <grpcpp/impl/service_type.h>

#include <memory>

namespace bivy::server {

/// Who does the work of the calls.
struct Components {
  AccessControl& access;
  Writer& writer;
  /// For what takes moments.
  Readers& readers;
  /// For the documents of creates, so that no Get queues behind a burst of them.
  Readers& parsers;
  /// For what may wait for a cloud.
  Readers& cloudReaders;
  Watches& watches;
  Metrics& metrics;
};

/// The Provisioner. Its methods only check the caller and pass the call on, so they never block.
std::unique_ptr<grpc::Service> makeService(const Components& components);

}  // namespace bivy::server
