bivy_add_library(ec2 access.cpp check.cpp instance.cpp launch.cpp plan.cpp user_data.cpp)
target_link_libraries(bivy_ec2 PUBLIC bivy::aws_checks bivy::aws_compute
                               PRIVATE tomlplusplus::tomlplusplus)

bivy_embed(config.schema.json)
bivy_embed(outputs.schema.json)
bivy_add_plugin(ec2 provider.cpp)
target_link_libraries(plugin_ec2 PRIVATE bivy::aws_account bivy::ec2)
