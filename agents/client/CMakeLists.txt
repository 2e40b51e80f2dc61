# `bivy` starts this program in its own place when a server is chosen.
add_executable(bivy-client
  connection.cpp
  documents.cpp
  inventory.cpp
  kubeconfig.cpp
  login.cpp
  main.cpp
  progress.cpp
  records.cpp
  server_backend.cpp
  server_pools.cpp
  settings.cpp)
target_link_libraries(bivy-client PRIVATE bivy::cli bivy_stubs)
target_include_directories(bivy-client PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
target_precompile_headers(bivy-client PRIVATE
  <bivy/v1alpha1/provisioner.grpc.pb.h> <boost/describe.hpp> <boost/json/value.hpp> <filesystem>
  <fmt/format.h> <tl/expected.hpp>)
set_target_properties(bivy-client PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/bivy)
bivy_embed(../../schemas/client.schema.json)
