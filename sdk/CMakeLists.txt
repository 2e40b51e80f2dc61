# The ABI header and its messages as C++ types: all that the core and the plugins share.
bivy_add_library(protocol
  protocol/src/credential_program.cpp
  protocol/src/error.cpp
  protocol/src/file.cpp
  protocol/src/json.cpp
  protocol/src/time.cpp
  protocol/src/wire.cpp)
target_include_directories(bivy_protocol PUBLIC protocol/include)
target_link_libraries(bivy_protocol PUBLIC Boost::json fmt::fmt tl::expected)

bivy_add_library(sdk api/src/export.cpp api/src/provider.cpp)
target_include_directories(bivy_sdk PUBLIC api/include)
target_link_libraries(bivy_sdk PUBLIC bivy::protocol)

# Reads users' files, for the core and the clients alike.
bivy_add_library(yaml yaml/src/yaml.cpp yaml/src/yaml_writer.cpp)
target_include_directories(bivy_yaml PUBLIC yaml/include)
target_link_libraries(bivy_yaml PUBLIC bivy::protocol PRIVATE PkgConfig::yaml)

add_subdirectory(aws)
add_subdirectory(kube)
add_subdirectory(openstack)
