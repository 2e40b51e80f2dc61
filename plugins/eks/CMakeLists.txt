bivy_add_library(eks cluster.cpp debris.cpp plan.cpp)
target_link_libraries(bivy_eks PUBLIC bivy::aws_kinds)

bivy_embed(config.schema.json)
bivy_embed(outputs.schema.json)
bivy_add_plugin(eks provider.cpp)
target_link_libraries(plugin_eks PRIVATE bivy::eks)
