bivy_add_library(eks
  plan.cpp plan_access.cpp plan_accounts.cpp plan_extensions.cpp plan_members.cpp plan_network.cpp
  plan_nodes.cpp plan_self_managed.cpp plan_template.cpp images.cpp implied.cpp user_data.cpp
  addon_schema.cpp check_access.cpp check_network.cpp check_nodes.cpp check_versions.cpp
  cluster.cpp cluster_links.cpp in_cluster.cpp launch.cpp logs.cpp self_managed.cpp
  permissions.cpp portable.cpp usage.cpp)
add_subdirectory(debris)
target_link_libraries(bivy_eks PUBLIC bivy::aws_account bivy::aws_checks bivy::aws_eks)

bivy_embed(config.schema.json)
bivy_embed(outputs.schema.json)
bivy_add_plugin(eks provider.cpp)
target_link_libraries(plugin_eks PRIVATE bivy::eks)
