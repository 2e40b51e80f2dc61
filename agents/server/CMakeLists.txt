find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_library(CJOSE_LIBRARY cjose REQUIRED)

set(proto_root ${PROJECT_SOURCE_DIR}/schemas/proto)
set(stubs ${PROJECT_BINARY_DIR}/stubs)
set(protos ${proto_root}/bivy/v1alpha1/resource.proto ${proto_root}/bivy/v1alpha1/provisioner.proto)
set(generated resource.pb.cc resource.pb.h provisioner.pb.cc provisioner.pb.h
              provisioner.grpc.pb.cc provisioner.grpc.pb.h)
list(TRANSFORM generated PREPEND ${stubs}/bivy/v1alpha1/)
file(MAKE_DIRECTORY ${stubs}/python)
# While an old precompiled header exists, ccache hashes it in place of the stubs that it includes.
set(precompiled server/CMakeFiles/bivy_server.dir client/CMakeFiles/bivy-client.dir)
list(TRANSFORM precompiled REPLACE ".+" "${PROJECT_BINARY_DIR}/agents/\\0/cmake_pch.hxx.gch")
add_custom_command(OUTPUT ${generated} DEPENDS ${protos}
  COMMAND ${CMAKE_COMMAND} -E rm -f ${precompiled}
  COMMAND protobuf::protoc -I ${proto_root} --cpp_out=${stubs} --grpc_out=${stubs}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${protos}
  COMMAND protobuf::protoc -I ${proto_root} --python_out=${stubs}/python --grpc_out=${stubs}/python
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_python_plugin> ${protos})
# For the linter, which needs the headers and no object.
add_custom_target(stubs DEPENDS ${generated})

add_library(bivy_stubs STATIC ${generated})
add_dependencies(bivy_stubs stubs)
target_compile_options(bivy_stubs PRIVATE -w)
target_include_directories(bivy_stubs SYSTEM PUBLIC ${stubs})
target_link_libraries(bivy_stubs PUBLIC gRPC::grpc++ protobuf::libprotobuf)

add_library(bivy_server STATIC
  amending.cpp
  claim_queue.cpp
  claiming.cpp
  cli_view.cpp
  cluster_token.cpp
  crash_log.cpp
  creating.cpp
  context.cpp
  destroying.cpp
  documents.cpp
  feed.cpp
  access_control.cpp
  inventory.cpp
  metrics.cpp
  metrics_page.cpp
  oidc.cpp
  oidc_issuer.cpp
  oidc_jwt.cpp
  plugins.cpp
  policy.cpp
  pool_access.cpp
  pool_calls.cpp
  pools.cpp
  queries.cpp
  quota.cpp
  readers.cpp
  refusal.cpp
  running.cpp
  runs.cpp
  service.cpp
  settings.cpp
  writer.cpp
  views.cpp
  waiting.cpp
  watches.cpp)
target_link_libraries(bivy_server
  PUBLIC bivy::core bivy::aws bivy_stubs prometheus-cpp::core
  PRIVATE CLI11::CLI11 ${CJOSE_LIBRARY} OpenSSL::Crypto)
target_include_directories(bivy_server PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
# gRPC's flags do not fit the shared precompiled header, and its headers are the slow ones here.
target_precompile_headers(bivy_server PRIVATE
  <bivy/v1alpha1/provisioner.grpc.pb.h> <boost/describe.hpp> <boost/json/value.hpp> <filesystem>
  <fmt/format.h> <tl/expected.hpp>)
bivy_embed(../../schemas/server.schema.json)

# gRPC serves health by itself, but reflection lists only what is linked in.
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)
add_custom_command(OUTPUT ${stubs}/grpc/health/v1/health.pb.cc
  COMMAND protobuf::protoc -I ${GRPC_PROTO_DIR} --cpp_out=${stubs} grpc/health/v1/health.proto)
set_source_files_properties(${stubs}/grpc/health/v1/health.pb.cc PROPERTIES COMPILE_OPTIONS -w)

add_executable(bivyd main.cpp ${stubs}/grpc/health/v1/health.pb.cc)
target_link_libraries(bivyd PRIVATE bivy_server gRPC::grpc++_reflection)
