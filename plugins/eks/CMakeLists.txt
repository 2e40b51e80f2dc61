bivy_add_library(eks
  builder.cpp plan.cpp plan_members.cpp plan_network.cpp plan_nodes.cpp user_data.cpp
  access.cpp api.cpp cluster.cpp launch.cpp logs.cpp members.cpp
  debris.cpp network_debris.cpp workload_debris.cpp)
target_link_libraries(bivy_eks PUBLIC bivy::aws_kinds)

bivy_embed(config.schema.json)
bivy_embed(outputs.schema.json)
bivy_add_plugin(eks provider.cpp)
target_link_libraries(plugin_eks PRIVATE bivy::eks)
