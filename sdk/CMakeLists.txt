# README.md says what each folder is for.

bivy_add_library(base
  base/src/credential_program.cpp
  base/src/encoding.cpp
  base/src/error.cpp
  base/src/file.cpp
  base/src/json.cpp
  base/src/process.cpp
  base/src/system.cpp
  base/src/time.cpp)
target_include_directories(bivy_base PUBLIC base/include)
target_link_libraries(bivy_base
  PUBLIC Boost::json fmt::fmt tl::expected PRIVATE CURL::libcurl OpenSSL::Crypto)

bivy_add_library(yaml base/src/yaml.cpp base/src/yaml_writer.cpp)
target_link_libraries(bivy_yaml PUBLIC bivy::base PRIVATE PkgConfig::yaml)

bivy_add_library(protocol protocol/src/wire.cpp)
target_include_directories(bivy_protocol PUBLIC protocol/include)
target_link_libraries(bivy_protocol PUBLIC bivy::base)

bivy_add_library(sdk provider/src/export.cpp provider/src/provider.cpp)
target_include_directories(bivy_sdk PUBLIC provider/include)
target_link_libraries(bivy_sdk PUBLIC bivy::protocol)

add_subdirectory(clients/aws)
add_subdirectory(clients/kube)
add_subdirectory(clients/openstack)
