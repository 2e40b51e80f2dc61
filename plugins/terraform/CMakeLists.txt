add_subdirectory(review)

bivy_embed(config.schema.json)
bivy_embed(outputs.schema.json)
bivy_add_plugin(terraform apply.cpp destroy.cpp listing.cpp module_files.cpp provider.cpp workspace.cpp)
target_link_libraries(plugin_terraform PRIVATE bivy::aws_marked bivy::terraform_review)
