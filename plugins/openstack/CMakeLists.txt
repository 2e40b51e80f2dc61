bivy_add_library(openstack_kinds
  addresses.cpp balancers.cpp clusters.cpp compute.cpp config.cpp data.cpp diagnosis.cpp
  kinds.cpp marks.cpp network.cpp plan.cpp preflight.cpp secrets.cpp session.cpp
  ssh_key.cpp storage.cpp zones.cpp)
target_link_libraries(bivy_openstack_kinds PUBLIC bivy::openstack bivy::sdk PRIVATE OpenSSL::Crypto)

bivy_embed(config.schema.json)
bivy_embed(outputs.schema.json)
bivy_add_plugin(openstack provider.cpp)
target_link_libraries(plugin_openstack PRIVATE bivy::openstack_kinds)
